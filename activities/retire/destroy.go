package retire

import (
	"context"
	"slices"
	"time"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/guard"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/timing"
	"github.com/vmferry/vmferry/internal/view/present"
	"github.com/vmferry/vmferry/internal/view/text"
)

// destroySource deletes a quarantined source and its disks.
func destroySource(ctx context.Context, imp *execution.Import, in activities.RetireInput) error {
	if err := settleDestroy(ctx, imp, in); err != nil || imp.Record.Retirement.Destroyed() {
		return err
	}
	vcenter, err := imp.VCenter(ctx)
	if err != nil {
		return err
	}
	// The step before has looked too, but a crash can put hours between the two.
	if err := checkRetirable(ctx, imp, vcenter, in); err != nil {
		return err
	}
	if err := markApp(ctx, imp, true); err != nil {
		return err
	}
	asked := time.Now().UTC()
	if err := updateRetiring(ctx, imp, func(rec *record.Record) {
		if !rec.Retirement.Doomed() {
			rec.Log("destruction requested, with a holding period of "+in.Input.HoldingPeriod().String(), in.Who())
		}
		rec.Retirement.DestroyAskedAt = asked
	}); err != nil {
		return err
	}
	// settleDestroy counts on no request leaving later than this.
	asking, stop := context.WithDeadline(ctx, asked.Add(imp.Timing.Step))
	defer stop()
	if err := vcenter.Destroy(timing.WithLastStart(asking, asked.Add(imp.Timing.Step)), imp.Record.VM.ID); err != nil {
		return err
	}
	return noteDestroyed(ctx, imp)
}

func noteDestroyed(ctx context.Context, imp *execution.Import) error {
	return updateRetiring(ctx, imp, func(rec *record.Record) {
		if !rec.Retirement.Destroyed() {
			rec.Retirement.DestroyedAt = time.Now().UTC()
			rec.Log("source destroyed", api.Decision{})
		}
	})
}

// settleDestroy finds out what came of a request to destroy whose answer was not seen.
// If the source has outlived it, a retirement that does not destroy takes the request back.
func settleDestroy(ctx context.Context, imp *execution.Import, in activities.RetireInput) error {
	if !imp.Record.Retirement.Doomed() || imp.Record.Retirement.Destroyed() {
		return nil
	}
	gone, until := false, imp.Record.Retirement.DestroyAskedAt.Add(imp.Timing.Step+5*imp.Timing.Retry)
	err := imp.Wait(ctx, execution.Deadline{Limit: imp.Timing.Stall + 2*imp.Timing.Step, Code: api.CodeStepFailed, Advice: "Check the VM's tasks in vCenter.", Every: 2 * imp.Timing.Retry}, func() (string, error) {
		vcenter, err := imp.VCenter(ctx)
		if err != nil {
			return "", err
		}
		busy, err := vcenter.Destroying(ctx, imp.Record.VM.ID)
		if guard.IsGone(err) {
			gone = true
			return "", nil
		}
		if busy || !in.Input.Destroy && time.Now().Before(until) {
			return "the outcome of an earlier request to destroy the source", err
		}
		return "", err
	})
	switch {
	case err != nil:
		return err
	case gone:
		return noteDestroyed(ctx, imp)
	case in.Input.Destroy:
		return nil
	}
	return updateRetiring(ctx, imp, func(rec *record.Record) {
		if rec.Retirement.Doomed() {
			rec.Retirement.DestroyAskedAt = time.Time{}
			rec.Log("destruction called off", in.Who())
		}
	})
}

// markApp tells the VM's app whether this source is to go. One compare-and-swap settles whether that or the app's rollback came first.
func markApp(ctx context.Context, imp *execution.Import, doomed bool) error {
	if imp.Record.App == nil {
		return nil
	}
	_, err := imp.Records().SwapApp(ctx, imp.Record.App.Record, func(app *record.App) error {
		if doomed && app.Rollback != nil {
			return errAppGoingBack
		}
		app.SetDoomed(imp.Record.Key, doomed)
		return nil
	})
	return err
}

func checkDestroyable(ctx context.Context, imp *execution.Import, vcenter *vsphere.VCenter, vm machine.VM, in activities.RetireInput) error {
	if len(imp.Record.Input.LeaveOutDisks) > 0 {
		return api.Errorf(api.CodeRefused, "The import left out the disks %q, so the source has data that the target lacks. vmferry never destroys such a source: once you need none of that data, delete %s in vCenter.",
			imp.Record.Input.LeaveOutDisks, vm.ID)
	}
	hold, id := in.Input.HoldingPeriod(), text.Shell(imp.Record.ID)
	switch r := imp.Record.Retirement; {
	case hold == 0:
	case r == nil || r.QuarantinedAt.IsZero():
		return api.Errorf(api.CodeHoldNotOver, "The source must first spend %s in quarantine. Begin that with `vmferry retire %s`, or shorten it with --hold (hold).", present.Length(hold), id)
	case time.Since(r.QuarantinedAt) < hold:
		return api.Errorf(api.CodeHoldNotOver, "The source is held in quarantine until %s. Wait, or shorten the period of %s with --hold (hold).", api.FormatTime(r.QuarantinedAt.Add(hold)), present.Length(hold))
	}
	if !machine.SameDisks(vm, imp.Record.VM) || slices.ContainsFunc(vm.Disks, func(d machine.Disk) bool { return d.Shared || d.RDM }) {
		return api.Errorf(api.CodeSourceChanged, "The source's disks are no longer the ones that were copied, or are shared, and destroying it would delete them. Look at %s in vCenter.", vm.ID)
	}
	if !in.Input.DiscardChanges {
		if ran, err := vcenter.StartedSince(ctx, vm.ID, imp.Record.CommittedAt); err != nil {
			return err
		} else if ran {
			return api.Errorf(api.CodeSourceChanged,
				"The source has been powered on since the cutover, so it may hold data that the target lacks. If you need none of that, add --discard-changes (discardChanges).")
		}
	}
	return checkTarget(ctx, imp, in)
}
