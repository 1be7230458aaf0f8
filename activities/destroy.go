package activities

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/view/text"
)

// DestroySource deletes a quarantined source and its disks.
func (a *Activities) DestroySource(ctx context.Context, in RetireInput) error {
	return a.retiring(ctx, in.Ref, func(j *job) error {
		if err := j.settleDestroy(ctx, in); err != nil || j.rec.Retirement.Destroyed() {
			return err
		}
		vcenter, err := j.vcenter(ctx)
		if err != nil {
			return err
		}
		// The step before has looked too, but a crash can put hours between the two.
		if err := j.checkRetirable(ctx, vcenter, in.Input); err != nil {
			return err
		}
		if err := j.markApp(ctx, true); err != nil {
			return err
		}
		asked := time.Now().UTC()
		if err := j.updateRetiring(ctx, func(rec *record.Record) {
			if !rec.Retirement.Doomed() {
				rec.Log("destruction requested, with a holding period of "+in.Input.HoldingPeriod().String(), in.who())
			}
			rec.Retirement.DestroyAskedAt = asked
		}); err != nil {
			return err
		}
		// settleDestroy counts on no request leaving later than this.
		asking, stop := context.WithDeadline(ctx, asked.Add(a.Timing.Step))
		defer stop()
		if err := vcenter.Destroy(asking, j.rec.VM.ID); err != nil {
			return err
		}
		return j.noteDestroyed(ctx)
	})
}

func (j *job) noteDestroyed(ctx context.Context) error {
	return j.updateRetiring(ctx, func(rec *record.Record) {
		if !rec.Retirement.Destroyed() {
			rec.Retirement.DestroyedAt = time.Now().UTC()
			rec.Log("source destroyed", api.Decision{})
		}
	})
}

// settleDestroy finds out what came of a request to destroy whose answer was not seen.
// If the source has outlived it, a retirement that does not destroy takes the request back.
func (j *job) settleDestroy(ctx context.Context, in RetireInput) error {
	if !j.rec.Retirement.Doomed() || j.rec.Retirement.Destroyed() {
		return nil
	}
	gone, until := false, j.rec.Retirement.DestroyAskedAt.Add(j.Timing.Step+5*j.Timing.Retry)
	err := j.wait(ctx, deadline{limit: j.Timing.Stall + 2*j.Timing.Step, code: api.CodeStepFailed, advice: "Check the VM's tasks in vCenter.", every: 2 * j.Timing.Retry}, func() (string, error) {
		vcenter, err := j.vcenter(ctx)
		if err != nil {
			return "", err
		}
		busy, err := vcenter.Destroying(ctx, j.rec.VM.ID)
		if failure, ok := errors.AsType[*api.Error](err); ok && failure.Code == api.CodeVMNotFound {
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
		return j.noteDestroyed(ctx)
	case in.Input.Destroy:
		return nil
	}
	return j.updateRetiring(ctx, func(rec *record.Record) {
		if rec.Retirement.Doomed() {
			rec.Retirement.DestroyAskedAt = time.Time{}
			rec.Log("destruction called off", in.who())
		}
	})
}

// markApp tells the VM's app whether this source is to go. One compare-and-swap settles whether that or the app's rollback came first.
func (j *job) markApp(ctx context.Context, doomed bool) error {
	if j.rec.App == nil {
		return nil
	}
	_, err := j.records().SwapApp(ctx, j.rec.App.Record, func(app *record.App) error {
		if doomed && app.Rollback != nil {
			return errAppGoingBack
		}
		app.SetDoomed(j.rec.Key, doomed)
		return nil
	})
	return err
}

func (j *job) checkDestroyable(ctx context.Context, vcenter *vsphere.VCenter, vm machine.VM, in api.RetireInput) error {
	hold, id := in.HoldingPeriod(), text.Shell(j.rec.ID)
	switch r := j.rec.Retirement; {
	case hold == 0:
	case r == nil || r.QuarantinedAt.IsZero():
		return api.Errorf(api.CodeHoldNotOver, "The source must first spend %s in quarantine. Begin that with `vmferry retire %s`, or shorten it with --hold (hold).", hold, id)
	case time.Since(r.QuarantinedAt) < hold:
		return api.Errorf(api.CodeHoldNotOver, "The source is held in quarantine until %s. Wait, or shorten the period of %s with --hold (hold).", api.FormatTime(r.QuarantinedAt.Add(hold)), hold)
	}
	if !machine.SameDisks(vm, j.rec.VM) || slices.ContainsFunc(vm.Disks, func(d machine.Disk) bool { return d.Shared || d.RDM }) {
		return api.Errorf(api.CodeSourceChanged, "The source's disks are no longer the ones that were copied, or are shared, and destroying it would delete them. Look at %s in vCenter.", vm.ID)
	}
	if !in.DiscardChanges {
		if ran, err := vcenter.StartedSince(ctx, vm.ID, j.rec.CommittedAt); err != nil {
			return err
		} else if ran {
			return api.Errorf(api.CodeSourceChanged,
				"The source has been powered on since the cutover, so it may hold data that the target lacks. If you need none of that, add --discard-changes (discardChanges).")
		}
	}
	ailment, err := j.targetAilment(ctx)
	if err == nil && ailment != "" {
		return api.Errorf(api.CodeTargetUnhealthy, "The source was not destroyed, because VMInstance %s/%s is not healthy: %s. Repair or start it first.", j.rec.Target.Namespace, j.rec.Target.Name, ailment)
	}
	return err
}

// targetAilment is empty if the target is whole, runs, and passes the import's checks now.
func (j *job) targetAilment(ctx context.Context) (string, error) {
	var copied []cozystack.Volume
	for _, volume := range j.rec.Volumes {
		copied = append(copied, cozystack.Volume(volume))
	}
	if missing, err := j.target().Missing(ctx, copied); missing != "" || err != nil {
		return missing + " has been deleted, detached or replaced", err
	}
	if _, started, err := j.target().Started(ctx); !started || err != nil {
		return "it is halted", err
	}
	guest, err := j.target().Guest(ctx)
	if guest.NotRunning != "" || err != nil {
		return guest.NotRunning, err
	}
	if pending, _ := j.runChecks(ctx, guest); pending != "" {
		return "it needs " + pending, nil
	}
	return "", nil
}

// refuseDoomed says why there is no going back to a source that is gone, or may be.
func refuseDoomed(rec *record.Record) error {
	switch {
	case rec.Retirement.Destroyed():
		return api.Errorf(api.CodeSourceDestroyed, "The source was destroyed at %s, so the target is the only copy.", api.FormatTime(rec.Retirement.DestroyedAt))
	case rec.Retirement.Doomed():
		return api.Errorf(api.CodeSourceDestroyed, "vCenter has been asked to destroy the source. Run `vmferry retire %s`, which calls that off if the source is still there.", text.Shell(rec.ID))
	}
	return nil
}

func errAppDestroyed(app *record.App) error {
	return api.Errorf(api.CodeSourceDestroyed, "The app cannot go back, because the source of %s is being destroyed. If that was cut short, `vmferry retire` on its import calls it off.", app.SourceDestroyed())
}
