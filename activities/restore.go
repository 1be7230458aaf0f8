package activities

import (
	"context"
	"errors"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// GoBackInput says who or what turned an import back.
type GoBackInput struct {
	Ref
	Who api.Decision `json:"who"`
	// Cause is what an app is told of why its member turned back.
	Cause api.Code `json:"cause,omitempty"`
}

// WentBack is the result of TurnBack.
type WentBack struct {
	// Held is false when this run never took the record, and so changed nothing.
	Held bool `json:"held,omitempty"`
	// Committed is true when a commit that seemed to fail had landed. The import must then go on.
	Committed bool `json:"committed,omitempty"`
	// Abort is why the import's app goes back, and Begun is true if any of its sources may have been stopped.
	Abort *Abort `json:"abort,omitempty"`
	Begun bool   `json:"begun,omitempty"`
}

// TurnBack bars every forward step, unless the import has committed. One
// compare-and-swap on the record, or on its app's, settles which came first.
func (a *Activities) TurnBack(ctx context.Context, in GoBackInput) (WentBack, error) {
	return execute(ctx, a, in.Ref, func(j *job) (result WentBack, err error) {
		if j.rec, err = a.records().Get(ctx, in.Record); j.rec == nil || !j.rec.HeldBy(j.holder) {
			return result, err
		}
		app := &record.App{}
		if j.rec.App != nil {
			if app, err = j.abortApp(ctx, AbortInput{j.rec.App.Record, Abort{VM: j.rec.VM.Name, Code: in.Cause}}); err != nil {
				return result, err
			}
		}
		err = j.update(ctx, func(rec *record.Record) {
			if app.Committed() {
				commit(rec)
			} else if !rec.Committed() && !rec.GoingBack {
				rec.GoingBack = true
				rec.Log("turned back", in.Who)
			}
		})
		return WentBack{Held: true, Committed: j.rec.Committed(), Abort: app.Abort, Begun: app.Begun}, err
	})
}

// BeginRollback bars every forward step of a committed import, once it is sure
// that there is a source to go back to.
func (a *Activities) BeginRollback(ctx context.Context, in GoBackInput) error {
	return act(ctx, a, in.Ref, eitherWay, func(j *job) error {
		if j.rec.GoingBack {
			return nil
		}
		var err error
		if j.rec.App != nil {
			err = j.turnApp(ctx, j.rec.App.Record, in.Who)
		} else {
			err = j.confirmSource(ctx)
		}
		if err != nil {
			return err
		}
		return j.markRollback(ctx, in.Who)
	})
}

func (j *job) markRollback(ctx context.Context, who api.Decision) error {
	return j.update(ctx, func(rec *record.Record) {
		if !rec.GoingBack {
			rec.GoingBack = true
			rec.Log(record.RollbackRequested, who)
		}
	})
}

func (j *job) confirmSource(ctx context.Context) error {
	if err := refuseDoomed(j.rec); err != nil {
		return err
	}
	vm, err := j.liveVM(ctx)
	switch {
	case err != nil:
		return err
	case vm.Connection != "connected" || vm.Template || vm.InstanceUUID != j.rec.VM.InstanceUUID || len(vm.Disks) < len(j.rec.VM.Disks):
		return api.Errorf(api.CodeSourceChanged, "The source cannot be gone back to: it is disconnected, has become a template or another VM, or has lost a disk. Repair it in vCenter first.")
	}
	vcenter, err := j.vcenter(ctx)
	if err == nil && j.rec.Retirement != nil {
		err = vcenter.CheckRetirePrivileges(ctx, vm.ID, false)
	}
	if err != nil || !j.rec.WasRunning {
		return err
	}
	return vcenter.CheckCanPowerOn(ctx, vm)
}

// HaltTarget stops a committed target for good, then makes the source the active copy.
func (a *Activities) HaltTarget(ctx context.Context, ref Ref) error {
	return act(ctx, a, ref, eitherWay, func(j *job) error {
		if j.rec.Active == api.SideSource {
			return nil
		}
		// While the target still serves, a quarantine that will not lift costs this VM no downtime.
		if err := j.liftQuarantine(ctx); err != nil {
			return err
		}
		if err := j.wait(ctx, j.handoffDeadline(api.CodeTargetNotHalted), func() (string, error) { return j.target().Halt(ctx) }); err != nil {
			return err
		}
		return j.update(ctx, func(rec *record.Record) {
			rec.Active = api.SideSource
			rec.Log("target halted", api.Decision{})
		})
	})
}

// Restored is the result of RestoreSource.
type Restored struct {
	// Touched is false when no cutover had begun.
	Touched bool `json:"touched,omitempty"`
	Running bool `json:"running,omitempty"`
}

// RestoreSource puts the source back in the power state that the import found, once a cutover has
// begun. It looks again at one that was restored before, since anything may have stopped it since.
func (a *Activities) RestoreSource(ctx context.Context, ref Ref) (Restored, error) {
	return onRecord(ctx, a, ref, eitherWay, func(j *job) (Restored, error) {
		shutdown := j.rec.Shutdown
		result := Restored{Touched: shutdown != nil, Running: j.rec.WasRunning}
		switch {
		case j.rec.Active != api.SideSource:
			return result, errors.New("the target is the active copy, so the source must stay off")
		case shutdown == nil:
			return result, nil
		}
		if shutdown.Pending {
			if err := j.settle(ctx); err != nil {
				return result, err
			}
		}
		if err := j.liftQuarantine(ctx); err != nil {
			return result, err
		}
		if j.rec.WasRunning {
			if err := j.powerOn(ctx); err != nil {
				return result, err
			}
		}
		return result, j.update(ctx, func(rec *record.Record) {
			rec.Shutdown.RestoredAt = time.Now().UTC()
			rec.Log(record.SourceRestored, api.Decision{})
		})
	})
}

// settle outlasts a shutdown request, which cannot be withdrawn. A guest that
// is on now may still stop, and would then stay off with nobody watching.
func (j *job) settle(ctx context.Context) error {
	until := j.rec.Shutdown.RequestedAt.Add(j.patience() + j.Timing.Settle)
	stopped := false
	err := j.wait(ctx, deadline{
		limit: max(time.Until(until), 0) + j.Timing.Step, code: api.CodeRestoreFailed, advice: "Check the VM in vCenter.", every: j.Timing.Retry,
	}, func() (string, error) {
		_, power, err := j.power(ctx)
		if stopped = power == machine.PoweredOff; !stopped && time.Now().Before(until) {
			return "a late shutdown of the guest, until " + api.FormatTime(until), err
		}
		return "", err
	})
	if err != nil {
		return err
	}
	return j.update(ctx, func(rec *record.Record) {
		if rec.Shutdown.Pending && stopped {
			rec.Log(record.SourceOff, api.Decision{})
		}
		rec.Shutdown.Pending = false
	})
}

func (j *job) powerOn(ctx context.Context) error {
	return j.wait(ctx, deadline{
		limit: j.Timing.Step, code: api.CodeRestoreFailed, advice: "Check the VM's tasks in vCenter.", every: 5 * j.Timing.Retry,
	}, func() (string, error) {
		vcenter, power, err := j.power(ctx)
		if err != nil || power == machine.PoweredOn {
			return "", err
		}
		if pending, err := j.strayTarget(ctx); pending != "" || err != nil {
			return pending, err
		}
		return "the source to power on", vcenter.PowerOn(ctx, j.rec.VM.ID)
	})
}

// strayTarget halts a target that someone started by hand, and says what to wait for.
// It asks Cozystack only if something runs: a broken Cozystack must not keep the source off.
func (j *job) strayTarget(ctx context.Context) (pending string, err error) {
	if j.rec.Volumes == nil {
		return "", nil
	}
	if pending, err = j.target().Unhalted(ctx); err != nil {
		return "", err
	}
	ours, started, err := j.target().Started(ctx)
	switch {
	case pending == "" && !started:
		return "", nil
	case err != nil:
		return "", err
	case !ours && !j.rec.Committed():
		return "", nil // another VM took the name, and has none of our disks
	}
	return j.target().Halt(ctx)
}
