package activities

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// ShutdownInput is the argument of RequestShutdown.
type ShutdownInput struct {
	Ref
	// FirstBy, if set, is when it becomes too late to be the first of its app to stop.
	FirstBy time.Time `json:"firstBy,omitzero"`
	// Approval is nil when the source was last seen off.
	Approval *api.Approval `json:"approval,omitempty"`
	// Expected is the downtime that was foreseen.
	Expected time.Duration `json:"expected,omitempty"`
}

// RequestShutdown asks the guest to stop. It returns false, having done nothing,
// if the source runs and there is no approval in force: this step may run long
// after it was decided on.
func (a *Activities) RequestShutdown(ctx context.Context, in ShutdownInput) (bool, error) {
	return onRecord(ctx, a, in.Ref, forward, func(j *job) (bool, error) {
		vcenter, power, err := j.power(ctx)
		if err != nil {
			return false, err
		}
		begun := j.rec.Shutdown != nil && j.rec.Shutdown.RestoredAt.IsZero()
		pending := begun && j.rec.Shutdown.Pending
		switch approved := in.Approval != nil && (in.Approval.Expires.IsZero() || time.Now().Before(in.Approval.Expires)); {
		case power == machine.PoweredOff && begun:
			return true, nil
		case power == machine.PoweredOff:
			return true, j.update(ctx, func(rec *record.Record) {
				rec.Approval, rec.Shutdown = in.Approval, &record.Shutdown{RequestedAt: time.Now().UTC()}
				rec.Log(record.BeganOff, approver(in.Approval))
			})
		case !approved:
			return pending, nil
		}
		if j.rec.App != nil {
			if down, err := j.takeAppDown(ctx, in.FirstBy); !down {
				return false, err
			}
		}
		// Written first: after a crash nobody could tell whether the request was sent.
		if err := j.update(ctx, func(rec *record.Record) {
			rec.WasRunning, rec.Approval, rec.Shutdown = true, in.Approval, &record.Shutdown{RequestedAt: time.Now().UTC(), Pending: true, Expected: api.Duration(in.Expected.String())}
			rec.Log(record.ShutdownRequested, approver(in.Approval))
		}); err != nil {
			return false, err
		}
		if err := vcenter.ShutdownGuest(ctx, j.rec.VM.ID); !errors.Is(err, vsphere.ErrToolsUnavailable) {
			return true, err
		}
		if pending {
			return true, nil // Tools stops early in a shutdown that an earlier try began
		}
		if err := j.setPending(ctx, false); err != nil || j.rec.Input.ForceStopAfter != "" {
			return true, err
		}
		return false, api.Errorf(api.CodeShutdownFailed, "The guest cannot be asked to stop, because VMware Tools is not running. Start Tools, or shut the guest down yourself.")
	})
}

func approver(approval *api.Approval) api.Decision {
	if approval == nil {
		return api.Decision{}
	}
	return api.Decision{By: approval.By, Ticket: approval.Ticket, Reason: approval.Reason}
}

func (j *job) setPending(ctx context.Context, pending bool) error {
	return j.update(ctx, func(rec *record.Record) { rec.Shutdown.Pending = pending })
}

// patience is how long the guest gets to stop by itself.
func (j *job) patience() time.Duration {
	return cmp.Or(j.rec.Input.ForceStopAfter.Value(), j.Timing.Shutdown)
}

// WaitForSourceOff sees the source off, by force if the import allows that.
func (a *Activities) WaitForSourceOff(ctx context.Context, ref Ref) error {
	return act(ctx, a, ref, forward, func(j *job) error {
		watching, stop := context.WithCancel(ctx)
		defer stop()
		off := make(chan struct{}, 1)
		var watch sync.Once
		err := j.wait(ctx, deadline{
			limit: j.patience() + a.Timing.Shutdown, code: api.CodeShutdownFailed, advice: "Check the VM in vCenter.", hint: off, every: 3 * a.Timing.Retry,
		}, func() (string, error) {
			vcenter, power, err := j.power(ctx)
			if err != nil || power == machine.PoweredOff {
				return "", err
			}
			watch.Do(func() { go hintWhenOff(watching, vcenter, j.rec.VM.ID, off) })
			switch {
			case time.Since(j.rec.Shutdown.RequestedAt) < j.patience():
				return "the guest to shut down", nil
			case j.rec.Input.ForceStopAfter == "" || j.rec.Approval == nil:
				return "", api.Errorf(api.CodeShutdownFailed,
					"The guest did not stop within %s. Look at its console for what holds it up, or allow a forced stop with --force-stop-after (forceStopAfter).", j.patience())
			}
			if err := j.setPending(ctx, true); err != nil {
				return "", err
			}
			return "the source to be powered off", vcenter.PowerOff(ctx, j.rec.VM.ID)
		})
		if err != nil || !j.rec.Shutdown.Pending {
			return err
		}
		return j.update(ctx, func(rec *record.Record) {
			rec.Shutdown.Pending = false
			rec.Log(record.SourceOff, api.Decision{})
		})
	})
}

func hintWhenOff(ctx context.Context, vcenter *vsphere.VCenter, id string, off chan<- struct{}) {
	if vcenter.WaitForPowerOff(ctx, id) == nil {
		off <- struct{}{}
	}
}

// stoppedVM reads the source, and refuses unless it is off with the disks that were checked.
func (j *job) stoppedVM(ctx context.Context) (machine.VM, error) {
	vm, err := j.liveVM(ctx)
	switch {
	case err != nil:
		return vm, err
	case vm.Connection != "connected":
		return vm, errors.New("vCenter reports the source as " + vm.Connection + ", so it cannot be seen to be off")
	case vm.Power != machine.PoweredOff:
		return vm, api.Errorf(api.CodeSourceChanged, "Something powered the source on during the cutover, so the copy may be out of date. Find what did, and import again.")
	case !machine.SameDisks(vm, j.rec.VM):
		return vm, api.Errorf(api.CodeSourceChanged, "The source's disks were changed during the cutover, so the copy is not whole. Import again.")
	}
	return vm, nil
}
