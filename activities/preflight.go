package activities

import (
	"cmp"
	"context"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/naming"
)

// Resolved is a VM pinned to its id.
type Resolved struct {
	Source api.Source `json:"source"`
	Record string     `json:"record"`
	// Name is the target's default name.
	Name string `json:"name"`
}

// Resolve finds a VM. From here on it is known by its id only.
func (a *Activities) Resolve(ctx context.Context, in api.VMRef) (Resolved, error) {
	return execute(ctx, a, Ref{}, func(j *job) (Resolved, error) { return j.resolve(ctx, in) })
}

func (j *job) resolve(ctx context.Context, in api.VMRef) (Resolved, error) {
	vcenter, uuid, err := j.login(ctx, in.Source)
	if err != nil {
		return Resolved{}, err
	}
	estate, err := j.estate(ctx, vcenter, uuid)
	if err != nil {
		return Resolved{}, err
	}
	vm, err := estate.find(in.VM)
	if err != nil {
		return Resolved{}, err
	}
	return resolved(in.Source, uuid, vm, naming.Targets(estate.vms)), nil
}

func resolved(source, uuid string, vm machine.Entry, targets map[string]string) Resolved {
	return Resolved{Source: api.Source{Name: vm.Name, ID: vm.ID, Path: vm.Path, VCenter: source}, Record: record.Name(uuid, vm.ID), Name: targets[vm.ID]}
}

// PreflightInput is the argument of Preflight.
type PreflightInput struct {
	Ref
	Input api.ImportInput `json:"input"`
	VM    Resolved        `json:"vm"`
	Wave  string          `json:"wave,omitempty"`
	App   *Membership     `json:"app,omitempty"`
}

// Checked is an import that may go ahead, unless its status says AlreadyImported.
type Checked struct {
	Status  api.ImportStatus `json:"status"`
	Running bool             `json:"running"`
	// CopyKey differs from a Plan's when the VM has changed too much for that Plan.
	CopyKey string `json:"planKey"`
}

func (j *job) checked() Checked {
	return Checked{Status: j.rec.Status(), Running: j.rec.VM.Power == machine.PoweredOn, CopyKey: j.rec.VM.CopyKey()}
}

// Preflight checks all that can be known before any downtime, then takes the
// record. A refusal therefore leaves nothing behind.
func (a *Activities) Preflight(ctx context.Context, in PreflightInput) (Checked, error) {
	return execute(ctx, a, in.Ref, func(j *job) (Checked, error) {
		current, err := a.records().Get(ctx, in.Record)
		if err != nil {
			return Checked{}, err
		}
		if current != nil && current.Imported() {
			return j.alreadyImported(ctx, current)
		}
		if j.rec = current; current == nil || !current.HeldBy(j.holder) {
			if err := j.checkAndTake(ctx, in, current); err != nil {
				return Checked{}, err
			}
		}
		return j.checked(), a.records().Reserve(ctx, j.rec)
	})
}

func (j *job) alreadyImported(ctx context.Context, rec *record.Record) (Checked, error) {
	j.rec = rec
	status := rec.Status()
	status.AlreadyImported = true
	status.Message = "Already imported as " + rec.Target.Namespace + "/" + rec.Target.Name + " by " + importer(rec) + ". Nothing was changed."
	exists, err := j.target().Exists(ctx)
	if !exists {
		status.Message += " That VMInstance has since been deleted: to import the VM again, first run `vmferry rollback` on that import."
	}
	return Checked{Status: status}, err
}

// draft is a record as far as it can be filled in before any check.
func draft(in api.ImportInput, uuid string, vm Resolved) *record.Record {
	return &record.Record{
		Input: in, VCenterUUID: uuid, Active: api.SideSource,
		VM:     machine.VM{Entry: machine.Entry{ID: vm.Source.ID, Path: vm.Source.Path}},
		Target: api.Target{Namespace: in.Namespace, Name: cmp.Or(in.Name, vm.Name), StorageClass: in.StorageClass},
	}
}

func (j *job) checkAndTake(ctx context.Context, in PreflightInput, current *record.Record) error {
	if current != nil && current.Holder != nil {
		return j.refuseHeld(ctx, current)
	}
	_, uuid, err := j.login(ctx, in.Input.Source)
	if err != nil {
		return err
	}
	j.rec = draft(in.Input, uuid, in.VM)
	j.rec.ID, j.rec.Key = j.holder.WorkflowID, j.holder.Key()
	j.rec.Holder, j.rec.Wave, j.rec.App = &j.holder, in.Wave, in.App
	if j.rec.Name() != in.Record {
		return api.Errorf(api.CodeSourceInvalid, "Source %q was pointed at another vCenter just now. Start the import again.", in.Input.Source)
	}
	apply, err := j.check(ctx, false)
	if err != nil {
		return err
	}
	apply(j.rec)
	j.rec.Log("started", api.Decision{})
	j.rec, err = j.records().Swap(ctx, in.Record, func(previous *record.Record) (*record.Record, error) {
		switch {
		case previous == nil:
		case previous.HeldBy(j.holder):
			return previous, nil
		case previous.Holder != nil || previous.Active == api.SideTarget:
			return nil, j.refuseHeld(ctx, previous)
		default:
			j.rec.Succeed(previous)
		}
		return j.rec, nil
	})
	return err
}

// RecheckInput is the argument of Recheck.
type RecheckInput struct {
	Ref
	// Precopied is true when a warm copy already has its claims and a snapshot.
	Precopied bool `json:"precopied,omitempty"`
}

// Recheck repeats the preflight just before the shutdown, and brings the record up to date.
func (a *Activities) Recheck(ctx context.Context, in RecheckInput) (Checked, error) {
	return onRecord(ctx, a, in.Ref, forward, func(j *job) (Checked, error) {
		apply, err := j.check(ctx, in.Precopied)
		if err == nil {
			err = j.update(ctx, apply)
		}
		return j.checked(), err
	})
}
