package activities

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/hardware"
	"github.com/vmferry/vmferry/internal/machine"
	"github.com/vmferry/vmferry/internal/naming"
	"github.com/vmferry/vmferry/internal/readiness"
	"github.com/vmferry/vmferry/internal/record"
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
	estate, err := vcenter.List(ctx)
	if err != nil {
		return Resolved{}, err
	}
	vm, err := machine.Find(estate, in.VM)
	if err != nil {
		return Resolved{}, err
	}
	return Resolved{
		Source: api.Source{Name: vm.Name, ID: vm.ID, Path: vm.Path, VCenter: in.Source},
		Record: record.Name(uuid, vm.ID), Name: naming.Targets(estate)[vm.ID],
	}, nil
}

// PreflightInput is the argument of Preflight.
type PreflightInput struct {
	Ref
	Input api.ImportInput `json:"input"`
	VM    Resolved        `json:"vm"`
}

// Checked is an import that may go ahead, unless its status says AlreadyImported.
type Checked struct {
	Status  api.ImportStatus `json:"status"`
	Running bool             `json:"running"`
	// PlanKey differs from a Plan's when the VM has changed too much for that Plan.
	PlanKey string `json:"planKey"`
}

func (j *job) checked() Checked {
	return Checked{Status: j.rec.Status(), Running: j.rec.VM.Power == machine.PoweredOn, PlanKey: j.rec.VM.PlanKey()}
}

// Preflight checks all that can be known before any downtime, then takes the
// record. A refusal therefore leaves nothing behind.
func (a *Activities) Preflight(ctx context.Context, in PreflightInput) (Checked, error) {
	return execute(ctx, a, in.Ref, func(j *job) (Checked, error) {
		current, err := a.records().Get(ctx, in.Record)
		if err != nil {
			return Checked{}, err
		}
		if current != nil && current.Holder == nil && current.Active == api.SideTarget {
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
	status.Message = "Already imported as " + rec.Target.Namespace + "/" + rec.Target.Name + " by " + rec.ID + ". Nothing was changed."
	exists, err := j.target().Exists(ctx)
	if !exists {
		status.Message += " That VMInstance has since been deleted: to import the VM again, first run `vmferry rollback` on that import."
	}
	return Checked{Status: status}, err
}

func (j *job) checkAndTake(ctx context.Context, in PreflightInput, current *record.Record) error {
	if current != nil && current.Holder != nil {
		return j.refuseHeld(ctx, current)
	}
	_, uuid, err := j.login(ctx, in.Input.Source)
	if err != nil {
		return err
	}
	j.rec = &record.Record{
		ID: j.holder.WorkflowID, Key: naming.Hash(10, j.holder.Namespace, j.holder.WorkflowID, j.holder.FirstRunID),
		Holder: &j.holder, Input: in.Input, VCenterUUID: uuid, Active: api.SideSource,
		VM:     machine.VM{Entry: machine.Entry{ID: in.VM.Source.ID, Path: in.VM.Source.Path}},
		Target: api.Target{Namespace: in.Input.Namespace, Name: cmp.Or(in.Input.Name, in.VM.Name), StorageClass: in.Input.StorageClass},
	}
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

// check applies every rule, and returns the change that notes its findings in a record.
func (j *job) check(ctx context.Context, precopied bool) (func(*record.Record), error) {
	in := j.rec.Input
	if err := j.checkCluster(ctx); err != nil {
		return nil, err
	}
	vm, findings, err := j.checkSource(ctx, precopied)
	if err != nil {
		return nil, err
	}
	catalog, err := j.cluster().Catalog(ctx, in)
	if err != nil {
		return nil, err
	}
	design, err := hardware.Choose(vm, in, catalog)
	if err != nil {
		return nil, err
	}
	running := j.rec.WasRunning || vm.Power == machine.PoweredOn
	demand := readiness.Demand{Disks: vm.Disks, Copied: precopied, MemoryMiB: design.Spec.MemoryMiB}
	if !running || in.NoStart {
		demand.MemoryMiB = 0
	}
	target, warnings, err := j.checkTarget(ctx, len(vm.Disks), demand)
	target.Profile = design.Spec.Profile
	return func(rec *record.Record) {
		rec.VM, rec.WasRunning, rec.Target, rec.Hardware = vm, running, target, design.Spec
		rec.NotCarriedOver, rec.Warnings = design.NotCarriedOver, slices.Concat(findings.Warnings, design.Warnings, warnings)
	}, err
}

func (j *job) checkCluster(ctx context.Context) error {
	namespace := j.rec.Target.Namespace
	if !slices.ContainsFunc(j.Allowed, func(pattern string) bool { ok, _ := path.Match(pattern, namespace); return ok }) {
		return api.Errorf(api.CodeNamespaceNotAllowed,
			"The worker imports only into namespaces that match %s, and %q does not. Choose another, or change the worker's --allow-namespace.", strings.Join(j.Allowed, " or "), namespace)
	}
	if err := j.cluster().CheckNamespace(ctx, namespace); err != nil {
		return err
	}
	return j.forklift().CheckInstalled(ctx)
}

func (j *job) checkSource(ctx context.Context, precopied bool) (vm machine.VM, findings readiness.Findings, err error) {
	if vm, err = j.liveVM(ctx); err != nil {
		return vm, findings, err
	}
	if j.source.VDDKImage == "" {
		return vm, findings, api.Errorf(api.CodeVDDKMissing,
			"Source %q has no VDDK image, and Forklift cannot copy disks without one. Run `vmferry source add` again with --vddk-image.", j.source.Name)
	}
	mode := readiness.Mode{Warm: j.rec.Input.Warm, ForceStop: j.rec.Input.ForceStopAfter != ""}
	if precopied {
		mode.OwnSnapshots = len(vm.PrecopySnapshots)
	}
	if findings = readiness.CheckVM(vm, mode); findings.Err() != nil || vm.Power != machine.PoweredOn {
		return vm, findings, findings.Err()
	}
	vcenter, err := j.vcenter(ctx)
	if err != nil {
		return vm, findings, err
	}
	return vm, findings, vcenter.CheckPowerPrivileges(ctx, vm.ID)
}

func (j *job) checkTarget(ctx context.Context, disks int, demand readiness.Demand) (api.Target, []string, error) {
	target := j.target()
	target.Disks = nil
	for i := range disks {
		target.Disks = append(target.Disks, naming.Disk(target.Name, i))
	}
	if err := target.CheckNamesFree(ctx); err != nil {
		return api.Target{}, nil, err
	}
	if err := j.records().CheckReservation(ctx, j.rec); err != nil {
		return api.Target{}, nil, err
	}
	classes, err := j.cluster().Classes(ctx)
	if err != nil {
		return api.Target{}, nil, err
	}
	if target.StorageClass, err = readiness.PickClass(classes, target.StorageClass); err != nil {
		return api.Target{}, nil, err
	}
	allowances, err := j.cluster().Allowances(ctx, target.Namespace)
	if err != nil {
		return api.Target{}, nil, err
	}
	demand.Class = target.StorageClass
	findings := readiness.CheckQuota(allowances, demand)
	return target.Target, findings.Warnings, findings.Err()
}
