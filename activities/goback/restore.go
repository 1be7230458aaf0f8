package goback

import (
	"context"
	"errors"
	"time"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/fence"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// restoreSource puts the source back in the power state that the import found, once a cutover has
// begun. It looks again at one that was restored before, since anything may have stopped it since.
func restoreSource(ctx context.Context, imp *execution.Import, _ activities.Ref) (activities.Restored, error) {
	shutdown := imp.Record.Shutdown
	result := activities.Restored{Touched: shutdown != nil, Running: imp.Record.WasRunning}
	switch {
	case imp.Record.Active != api.SideSource:
		return result, errors.New("the target is the active copy, so the source must stay off")
	case shutdown == nil:
		return result, nil
	}
	if shutdown.Pending {
		if err := settle(ctx, imp); err != nil {
			return result, err
		}
	}
	if err := fence.Lift(ctx, imp); err != nil {
		return result, err
	}
	if imp.Record.WasRunning {
		if err := powerOn(ctx, imp); err != nil {
			return result, err
		}
	}
	return result, imp.Update(ctx, func(rec *record.Record) {
		rec.Shutdown.RestoredAt = time.Now().UTC()
		rec.Log(record.SourceRestored, api.Decision{})
	})
}

// settle outlasts a shutdown request, which cannot be withdrawn. A guest that
// is on now may still stop, and would then stay off with nobody watching.
func settle(ctx context.Context, imp *execution.Import) error {
	until := imp.Record.Shutdown.RequestedAt.Add(imp.ShutdownPatience() + imp.Timing.Settle)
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
		if rec.Shutdown.Pending && stopped {
			rec.Log(record.SourceOff, api.Decision{})
		}
		rec.Shutdown.Pending = false
	})
}

func powerOn(ctx context.Context, imp *execution.Import) error {
	return imp.Wait(ctx, execution.Deadline{
		Limit: imp.Timing.Step, Code: api.CodeRestoreFailed, Advice: "Check the VM's tasks in vCenter.", Every: 5 * imp.Timing.Retry,
	}, func() (string, error) {
		vcenter, power, err := imp.Power(ctx)
		if err != nil || power == machine.PoweredOn {
			return "", err
		}
		if pending, err := strayTarget(ctx, imp); pending != "" || err != nil {
			return pending, err
		}
		return "the source to power on", vcenter.PowerOn(ctx, imp.Record.VM.ID)
	})
}

// strayTarget halts a target that someone started by hand, and says what to wait for.
// It asks Cozystack only if something runs: a broken Cozystack must not keep the source off.
func strayTarget(ctx context.Context, imp *execution.Import) (pending string, err error) {
	if imp.Record.Stage == record.Copying {
		// There is no target yet, unless the record is out of date. Then it must not be halted, or it would pass for one that never ran.
		if ours, started, _ := imp.Target().Started(ctx); ours && started {
			return "", errRecordOutdated(imp)
		}
		return "", nil
	}
	if pending, err = imp.Target().Unhalted(ctx); err != nil {
		return "", err
	}
	ours, started, err := imp.Target().Started(ctx)
	switch {
	case pending == "" && !started:
		return "", nil
	case err != nil:
		return "", err
	case !ours && !imp.Record.Committed():
		return "", nil // another VM took the name, and has none of our disks
	}
	return imp.Target().Halt(ctx)
}
