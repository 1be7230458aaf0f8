package activities

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/hardware"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/naming"
	"github.com/vmferry/vmferry/internal/rules/readiness"
)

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
	if err := j.checkHooks(ctx); err != nil {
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
	engine := j.rec.Transfer
	return func(rec *record.Record) {
		rec.Transfer.Engine, rec.Transfer.Reason = engine.Engine, engine.Reason
		rec.VM, rec.WasRunning, rec.Target, rec.Hardware = vm, running, target, design.Spec
		rec.NotCarriedOver, rec.Warnings = design.NotCarriedOver, slices.Concat(findings.Warnings, design.Warnings, warnings)
	}, err
}

func (j *job) checkCluster(ctx context.Context) error {
	namespace := j.rec.Target.Namespace
	if !slices.ContainsFunc(j.Allowed, func(pattern string) bool { ok, _ := path.Match(pattern, namespace); return ok }) {
		return api.Errorf(api.CodeNamespaceNotAllowed,
			"The worker imports only into namespaces that match %s, and %q does not. Choose another, or change the worker's --allowed-namespaces.", strings.Join(j.Allowed, " or "), namespace)
	}
	return j.cluster().CheckNamespace(ctx, namespace)
}

// chooseEngine is asked once. A source that gains or loses its image later does not change the engine of an import under way.
func chooseEngine(in api.ImportInput, hasVDDK bool) (engine, reason string) {
	switch {
	case in.Engine != "":
		return in.Engine, "it was asked for"
	case in.Warm:
		return api.EngineForklift, "only it can copy a running VM"
	case hasVDDK:
		return api.EngineForklift, "the source has a VDDK image"
	default:
		return api.EngineDirect, "the source has no VDDK image"
	}
}

func (j *job) checkEngine(ctx context.Context) (warnings []string, err error) {
	if t := &j.rec.Transfer; t.Engine == "" {
		t.Engine, t.Reason = chooseEngine(j.rec.Input, j.source.VDDKImage != "")
	}
	if j.direct() {
		vcenter, err := j.vcenter(ctx)
		if err != nil {
			return nil, err
		}
		return vcenter.CheckExportPrivileges(ctx, j.rec.VM.ID)
	}
	if j.source.VDDKImage == "" {
		return nil, api.Errorf(api.CodeVDDKMissing,
			"Source %q has no VDDK image, and Forklift cannot copy disks without one. Import cold with --engine direct, or run `vmferry source add` again with --vddk-image.", j.source.Name)
	}
	return nil, j.forklift().CheckInstalled(ctx)
}

func (j *job) checkSource(ctx context.Context, precopied bool) (vm machine.VM, findings readiness.Findings, err error) {
	if j.rec.Transfer.IsUpload() {
		return j.rec.VM, findings, nil
	}
	if vm, err = j.liveVM(ctx); err != nil {
		return vm, findings, err
	}
	warnings, err := j.checkEngine(ctx)
	if err != nil {
		return vm, findings, err
	}
	mode := readiness.Mode{Warm: j.rec.Input.Warm, ForceStop: j.rec.Input.ForceStopAfter != ""}
	if precopied {
		mode.OwnSnapshots = len(vm.PrecopySnapshots)
	}
	findings = readiness.CheckVM(vm, mode)
	if findings.Warnings = append(findings.Warnings, warnings...); findings.Err() != nil || vm.Power != machine.PoweredOn {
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
	if j.direct() {
		if demand.Disks, err = j.unprovided(ctx, target.Disks, demand.Disks); err != nil {
			return api.Target{}, nil, err
		}
	}
	class, err := readiness.PickClass(classes, target.StorageClass, j.direct() || j.rec.Input.Warm)
	if err != nil {
		return api.Target{}, nil, err
	}
	target.StorageClass = class.Name
	allowances, err := j.cluster().Allowances(ctx, target.Namespace)
	if err != nil {
		return api.Target{}, nil, err
	}
	demand.Class = target.StorageClass
	findings := readiness.CheckQuota(allowances, demand)
	return target.Target, findings.Warnings, findings.Err()
}

// unprovided leaves out what the import's own VMDisks hold, with their scratch space, which the quota has counted already.
func (j *job) unprovided(ctx context.Context, names []string, disks []machine.Disk) (rest []machine.Disk, err error) {
	own, err := j.target().OwnDisks(ctx)
	for i, disk := range disks {
		if disk.Bytes -= own[names[i]]; disk.Bytes > 0 {
			rest = append(rest, disk)
		}
	}
	return rest, err
}
