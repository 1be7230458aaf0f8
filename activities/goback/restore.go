package goback

import (
	"context"
	"time"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/fence"
	"github.com/vmferry/vmferry/activities/guard"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/view/text"
)

// restoreSource puts the source back in the power state that the import found, once a cutover has
// begun. It looks again at one that was restored before, since anything may have stopped it since.
func restoreSource(ctx context.Context, imp *execution.Import, _ activities.Ref) (activities.Restored, error) {
	result := activities.Restored{Touched: imp.Record.Shutdown != nil, Running: imp.Record.WasRunning}
	if imp.Record.Active != api.SideSource {
		return result, errTargetActive(imp)
	}
	if !result.Touched {
		if source, _ := guard.Glance(ctx, imp); source.Gone || source.IsOff() && imp.Record.WasRunning {
			result.Unexpected = "The record shows no shutdown, but " + source.Describe() + ". If it should run, start it yourself."
		}
		return result, nil
	}
	err := restore(ctx, imp)
	if !guard.IsGone(err) {
		return result, err
	}
	result.Running = false
	result.Unexpected, err = withoutSource(ctx, imp)
	return result, err
}

// withoutSource lets an import end whose source has gone, unless a person can still give it a copy that runs.
func withoutSource(ctx context.Context, imp *execution.Import) (situation string, err error) {
	sight, err := guard.Look(ctx, imp)
	switch source := sight.Source; {
	case err != nil:
		return "", err
	case source.NewID != "" && !source.Live() && imp.Record.WasRunning:
		return "", api.Errorf(api.CodeRestoreFailed, "vmferry does not follow a VM to a new id. %s Once no target runs, connect the source's adapters and start it yourself.", sight.Describe(imp.Record))
	case source.NewID == "" && imp.Record.Committed() && sight.Target() != nil:
		return "", errOnlyTargetLeft(imp, source)
	}
	return "NOTHING WAS RESTORED, because " + sight.Source.Describe() + ".", nil
}

func errOnlyTargetLeft(imp *execution.Import, source guard.Source) error {
	return api.Errorf(api.CodeSourceGone, "The rollback cannot go on, because %s. Terminate this workflow, and run `vmferry recover %s --keep target`.", source.Describe(), text.Shell(imp.Record.ID))
}

func errTargetActive(imp *execution.Import) error {
	return api.Errorf(api.CodeRecordLost,
		"The record says that the target is the active copy, so the source is not started. If it came from a backup, terminate this workflow and run `vmferry recover %s`.", text.Shell(imp.Record.ID))
}

func restore(ctx context.Context, imp *execution.Import) error {
	reversing := imp.Record.Shutdown.RequestedAt
	if imp.Record.Shutdown.Pending {
		if err := settle(ctx, imp); err != nil {
			return err
		}
	}
	if err := fence.Lift(ctx, imp); err != nil {
		return err
	}
	if err := restorePower(ctx, imp, reversing); err != nil {
		return err
	}
	return imp.Update(ctx, func(rec *record.Record) {
		if rec.Shutdown != nil {
			rec.Shutdown.RestoredAt = time.Now().UTC()
		}
		rec.Log(record.SourceRestored, api.Decision{})
	})
}

// settle outlasts a shutdown request, which cannot be withdrawn. A guest that
// is on now may still stop, and would then stay off with nobody watching.
func settle(ctx context.Context, imp *execution.Import) error {
	requestedAt := imp.Record.Shutdown.RequestedAt
	until := requestedAt.Add(imp.ShutdownPatience() + imp.Timing.Settle)
	stopped := false
	err := imp.Wait(ctx, execution.Deadline{
		Limit: max(time.Until(until), 0) + imp.Timing.Step, Code: api.CodeRestoreFailed, Advice: "Check the VM in vCenter.", Every: imp.Timing.Retry,
	}, func() (string, error) {
		_, power, err := imp.Power(ctx)
		if stopped = power == machine.PoweredOff; !stopped && time.Now().Before(until) {
			return "a late shutdown of the guest, until " + api.FormatTime(until), err
		}
		return "", err
	})
	if err != nil {
		return err
	}
	return imp.Update(ctx, func(rec *record.Record) {
		rec.AssumeShutdown(requestedAt) // the record may have been replaced meanwhile
		if rec.Shutdown.Pending && stopped {
			rec.Log(record.SourceOff, api.Decision{})
		}
		rec.Shutdown.Pending = false
	})
}

// restorePower reverses the shutdown that was requested at a time.
func restorePower(ctx context.Context, imp *execution.Import, reversing time.Time) error {
	return imp.Wait(ctx, execution.Deadline{
		Limit: imp.Timing.Step, Code: api.CodeRestoreFailed, Advice: "Check the VM's tasks in vCenter.", Every: 5 * imp.Timing.Retry,
	}, func() (pending string, err error) {
		err = guard.Act(ctx, imp, func(ctx context.Context, sight guard.Sight) (err error) {
			switch shutdown := imp.Record.Shutdown; {
			case imp.Record.Active != api.SideSource:
				return errTargetActive(imp)
			case shutdown != nil && shutdown.RequestedAt.After(reversing):
				return api.Errorf(api.CodeRestoreFailed, "Another cutover has begun since this try at a restore.")
			}
			pending, err = powerOnAlone(ctx, imp, sight)
			return err
		})
		return pending, err
	})
}

// powerOnAlone starts a source that was running once no other copy runs, and says what to wait for. It halts our own target if someone has started that.
func powerOnAlone(ctx context.Context, imp *execution.Import, sight guard.Sight) (pending string, err error) {
	if sight.Source.Gone {
		return "", api.Errorf(api.CodeVMNotFound, "The source is gone.")
	}
	if ours := sight.Ours(); ours != nil && (ours.HasRun || ours.StartRevoked) {
		if pending, err := imp.Target().Halt(ctx); pending != "" || err != nil {
			return pending, err
		}
	}
	if sight.Source.Power == machine.PoweredOn || !imp.Record.WasRunning {
		return "", nil
	}
	if err := sight.RefuseStranger(imp.Record); err != nil {
		return "", err
	}
	return "the source to power on", sight.Source.VCenter.PowerOn(ctx, imp.Record.VM.ID)
}
