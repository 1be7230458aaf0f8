package activities

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/view/text"
)

// RetireInput is the argument of the activities that retire a source.
type RetireInput struct {
	Ref
	Input api.RetireInput `json:"input"`
}

func (in RetireInput) who() api.Decision {
	return api.Decision{By: in.Input.By, Ticket: in.Input.Ticket, Reason: in.Input.Reason}
}

// retiring runs a step of a retirement, which must still have the lock.
func (a *Activities) retiring(ctx context.Context, ref Ref, do func(*job) error) error {
	_, err := execute(ctx, a, ref, func(j *job) (none struct{}, err error) {
		if err := j.updateRetiring(ctx, func(*record.Record) {}); err != nil {
			return none, err
		}
		return none, do(j)
	})
	return err
}

// updateRetiring is update for a retirement.
func (j *job) updateRetiring(ctx context.Context, change func(*record.Record)) error {
	next, err := j.records().Swap(ctx, j.ref.Record, func(rec *record.Record) (*record.Record, error) {
		if rec == nil || rec.Retiring == nil || *rec.Retiring != j.holder {
			return nil, api.Errorf(api.CodeRecordLost, "Record %s/%s was deleted or taken over, so this retirement changes nothing more.", j.Namespace, j.ref.Record)
		}
		change(rec)
		return rec, nil
	})
	if err == nil {
		j.rec = next
	}
	return err
}

// retiringNow reports whether a workflow that still runs has the record's lock for a retirement.
func (j *job) retiringNow(ctx context.Context, rec *record.Record) (bool, error) {
	abandoned, err := j.abandoned(ctx, rec.Retiring)
	return rec.Retiring != nil && !abandoned, err
}

// BeginRetirement locks the record of a successful import against a rollback.
func (a *Activities) BeginRetirement(ctx context.Context, in RetireInput) error {
	_, err := execute(ctx, a, in.Ref, func(j *job) (*record.Record, error) {
		return a.records().Swap(ctx, in.Record, func(rec *record.Record) (*record.Record, error) {
			switch {
			case rec == nil:
				return nil, api.Errorf(api.CodeImportNotFound, "This VM has no record, so vmferry has not imported it.")
			case rec.Retiring != nil && *rec.Retiring == j.holder:
				return rec, nil
			case rec.Holder != nil:
				return nil, j.refuseHeld(ctx, rec)
			case rec.Transfer.IsUpload():
				return nil, api.Errorf(api.CodeRefused, "%s is an upload, which has no source VM to retire.", rec.ID)
			case !rec.Imported():
				return nil, api.Errorf(api.CodeRefused, "Import %s ended %s, so its source is the active copy. Only the source of a successful import can be retired.", rec.ID, rec.Outcome)
			case in.Input.Destroy && in.Input.ConfirmName != rec.VM.Name:
				return nil, api.Errorf(api.CodeRefused, "%q is not the name that the source of %s was imported under, so it was not destroyed. `vmferry report %s` shows the name.",
					in.Input.ConfirmName, rec.ID, text.Shell(rec.ID))
			}
			if busy, err := j.retiringNow(ctx, rec); err != nil {
				return nil, err
			} else if busy {
				return nil, api.Errorf(api.CodeImportInProgress, "Workflow %s is retiring this source already. Wait for it to end.", text.Shell(rec.Retiring.WorkflowID))
			}
			rec.Retiring = &j.holder
			return rec, nil
		})
	})
	return err
}

// QuarantineSource renames and annotates the source, and disconnects its adapters.
// If it is then to be destroyed, a refusal of that comes first.
func (a *Activities) QuarantineSource(ctx context.Context, in RetireInput) error {
	return a.retiring(ctx, in.Ref, func(j *job) error {
		if err := j.settleDestroy(ctx, in); err != nil || j.rec.Retirement.Doomed() {
			return err
		}
		if err := j.checkAppStays(ctx); err != nil {
			return err
		}
		vcenter, err := j.vcenter(ctx)
		if err != nil {
			return err
		}
		// Read before the checks and the record's write, so that whatever changes the VM after them voids the quarantine.
		settings, err := vcenter.Settings(ctx, j.rec.VM.ID)
		if err != nil {
			return err
		}
		if err := j.checkRetirable(ctx, vcenter, in.Input); err != nil {
			return err
		}
		if err := j.updateRetiring(ctx, func(rec *record.Record) {
			if rec.Retirement == nil {
				rec.Retirement = &record.Retirement{}
				rec.Log("retirement requested", in.who())
			}
			rec.Retirement.Quarantine = settings.Plan(rec.Retirement.Quarantine)
		}); err != nil {
			return err
		}
		notice := fmt.Sprintf("Do not power this VM on: it has moved to VMInstance %s/%s. To go back, run: vmferry rollback %s", j.rec.Target.Namespace, j.rec.Target.Name, text.Shell(j.rec.ID))
		if err := vcenter.EnsureQuarantine(ctx, settings, j.rec.Retirement.Quarantine, notice); err != nil {
			return err
		}
		return j.updateRetiring(ctx, func(rec *record.Record) {
			if rec.Retirement.QuarantinedAt.IsZero() {
				rec.Retirement.QuarantinedAt = time.Now().UTC()
				rec.Log("source quarantined", api.Decision{})
			}
		})
	})
}

var errAppGoingBack = api.Errorf(api.CodeRefused, "The VM's app is being rolled back, and needs this source.")

func (j *job) checkAppStays(ctx context.Context) error {
	if j.rec.App == nil {
		return nil
	}
	app, err := j.records().App(ctx, j.rec.App.Record)
	if err == nil && app.Rollback != nil {
		return errAppGoingBack
	}
	return err
}

func (j *job) checkRetirable(ctx context.Context, vcenter *vsphere.VCenter, in api.RetireInput) error {
	vm, err := j.liveVM(ctx)
	switch {
	case err != nil:
		return err
	case vm.Connection != "connected" || vm.Template || vm.InstanceUUID != j.rec.VM.InstanceUUID:
		return api.Errorf(api.CodeSourceChanged, "The source is disconnected, or has become a template or another VM. Look at %s in vCenter.", vm.ID)
	case vm.Power != machine.PoweredOff:
		return api.Errorf(api.CodeSourceChanged, "The source is not off, so BOTH COPIES MAY BE RUNNING. Shut it down to keep the target, or use rollback to keep the source.")
	}
	if in.Destroy {
		if err := j.checkDestroyable(ctx, vcenter, vm, in); err != nil {
			return err
		}
	}
	return vcenter.CheckRetirePrivileges(ctx, vm.ID, in.Destroy)
}

// EndRetirement lets go of the lock, and says how the source stands.
func (a *Activities) EndRetirement(ctx context.Context, ref Ref) (api.Retired, error) {
	return execute(ctx, a, ref, func(j *job) (api.Retired, error) {
		rec, err := a.records().Get(ctx, ref.Record)
		if rec == nil {
			return api.Retired{}, err
		}
		if j.rec = rec; rec.Retiring != nil && *rec.Retiring == j.holder {
			if !rec.Retirement.Doomed() {
				err = j.markApp(ctx, false)
			}
			if err == nil {
				err = j.updateRetiring(ctx, func(rec *record.Record) { rec.Retiring = nil })
			}
		}
		result := api.Retired{ImportStatus: rec.Status()}
		if r := rec.Retirement; r != nil {
			result.Retirement = api.Retirement{Name: machine.Unescape(r.Name), QuarantinedAt: r.QuarantinedAt, DestroyedAt: r.DestroyedAt}
		}
		return result, err
	})
}

// awaitRetirement holds a rollback back for the moments that a retirement takes. An app's other members may be waiting already.
func (j *job) awaitRetirement(ctx context.Context) error {
	if j.rec.Retiring == nil {
		return nil
	}
	return j.wait(ctx, deadline{
		limit: j.Timing.Step, code: api.CodeImportInProgress, advice: "Nothing was changed. Let that workflow end or terminate it, and try again.", every: j.Timing.Retry,
	}, func() (string, error) {
		rec, err := j.records().Get(ctx, j.rec.Name())
		if rec == nil {
			return "", err
		}
		j.rec = rec
		if busy, err := j.retiringNow(ctx, rec); !busy || err != nil {
			return "", err
		}
		return "workflow " + rec.Retiring.WorkflowID + " to finish retiring the source", nil
	})
}

// liftQuarantine makes a retired source fit to run again. While the target is the
// active copy it leaves alone a source that someone has started: that would join the network.
func (j *job) liftQuarantine(ctx context.Context) error {
	retirement := j.rec.Retirement
	if retirement == nil {
		return nil
	}
	vcenter, err := j.vcenter(ctx)
	if err != nil {
		return err
	}
	settings, err := vcenter.Settings(ctx, j.rec.VM.ID)
	if err != nil || settings.On() && j.rec.Active == api.SideTarget {
		return err
	}
	var remark api.Decision
	if err := vcenter.LiftQuarantine(ctx, settings, retirement.Quarantine, retirement.QuarantinedAt.IsZero()); errors.Is(err, vsphere.ErrNameTaken) {
		remark.Reason = "it is still named " + machine.Unescape(retirement.Name) + ", because another VM has taken its name"
	} else if err != nil {
		return err
	}
	return j.update(ctx, func(rec *record.Record) {
		if rec.Retirement != nil {
			rec.Retirement = nil
			rec.Log("quarantine lifted", remark)
		}
	})
}

// outrankRetirement takes the lock from a retirement that has died, unless that may have cost the source.
func (j *job) outrankRetirement(ctx context.Context, rec *record.Record) error {
	if busy, err := j.retiringNow(ctx, rec); err != nil {
		return err
	} else if busy {
		return errors.New("a retirement of the source has just begun")
	}
	rec.Retiring = nil
	return refuseDoomed(rec)
}
