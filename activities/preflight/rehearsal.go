package preflight

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/vmferry/vmferry/activities/adapt"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/quota"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/identity"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/naming"
	"github.com/vmferry/vmferry/internal/rules/readiness"
	"github.com/vmferry/vmferry/internal/rules/rehearsal"
)

// lastResult is that of the rehearsals of an import's VM. A damaged record of one counts as none.
func lastResult(ctx context.Context, imp *execution.Import) (*record.Result, error) {
	if imp.Record.Transfer.IsUpload() {
		return nil, nil
	}
	result, err := imp.Records().LastResult(ctx, imp.Record.VCenterUUID, imp.Record.VM.ID)
	if _, damaged := errors.AsType[*api.Error](err); damaged {
		return nil, nil
	}
	return result, err
}

// noteRehearsed only warns of a rehearsal that is lacking, since that may well be made while the import waits.
func noteRehearsed(rec *record.Record, result *record.Result) {
	if rec.NoteRehearsed(result); RefuseUnrehearsed(rec) != nil {
		rec.Warnings = append(rec.Warnings, "The cutover will be refused unless the VM has passed a rehearsal in the "+string(rec.Input.RequireRehearsal)+" before it.")
	}
}

// RefuseUnrehearsed is nil if a checked import has the rehearsal that it requires, or requires none.
func RefuseUnrehearsed(rec *record.Record) *api.Error {
	return rehearsal.Require(rec.Rehearsed, rec.Input.RequireRehearsal, time.Now())
}

// CheckRehearsal fills in the drafted record of a rehearsal, which has its engine. The guest gets the hardware, classes and adapting that an import would give it.
// What only a cutover needs is not checked: names and quota in the tenant's namespace, hooks, and the right to stop the source.
func CheckRehearsal(ctx context.Context, imp *execution.Import, e engine.Engine, want api.ExpectedVM) error {
	rec := imp.Record
	if err := checkNamespaces(ctx, imp); err != nil {
		return err
	}
	vm, err := imp.LiveVM(ctx)
	if err != nil {
		return err
	}
	if refusal := identity.CheckVM(want, vm); refusal != nil {
		return refusal
	}
	warnings, err := checkRehearsedVM(vm)
	if err != nil {
		return err
	}
	catalog, err := imp.Cluster().Catalog(ctx, rec.Input)
	if err != nil {
		return err
	}
	design, err := designTarget(ctx, imp, vm, catalog)
	if err != nil {
		return err
	}
	if err := designIdentity(ctx, imp, vm, &design); err != nil {
		return err
	}
	if rec.Adapting.Mode, err = adapt.Choose(imp, vm); err != nil {
		return err
	}
	for i := range vm.Disks {
		rec.Target.Disks = append(rec.Target.Disks, naming.Disk(rec.Target.Name, i))
	}
	footprint := e.Footprint(rec.Input)
	if _, err := pickClasses(ctx, imp, vm, footprint.BindsAtOnce, &rec.Target); err != nil {
		return err
	}
	rec.VM, rec.Hardware, rec.Target.Profile, rec.Transfer.Staging = vm, design.Spec, design.Spec.Profile, imp.StagingNamespace()
	rec.Verification.Required, rec.Hardware.ConsoleLog = rec.Input.ChecksOrDefault(), true
	rec.NotCarriedOver, rec.Warnings = design.NotCarriedOver, slices.Concat(warnings, design.Warnings, adapt.Warnings(imp, vm))
	return quota.CheckStaging(ctx, imp, imp.StagingNamespace(), footprint.Filling)
}

func checkRehearsedVM(vm machine.VM) (warnings []string, err error) {
	if at := slices.IndexFunc(vm.Disks, func(disk machine.Disk) bool { return disk.Independent }); at >= 0 {
		return nil, api.Errorf(api.CodeDiskUnsupported, "Disk %q is independent, so a snapshot leaves it out. Set its mode to Dependent, or do without a rehearsal.", vm.Disks[at].Label)
	}
	if refusal := readiness.CheckSnapshotable(vm, "do without a rehearsal"); refusal != nil {
		return nil, refusal
	}
	if vm.Power == machine.PoweredOn && !vm.ToolsRunning {
		warnings = []string{"VMware Tools is not running, so the guest's addresses may not be known, and an import could not shut it down cleanly."}
	}
	// These two bear only on the shutdown, and on going back.
	vm.ToolsRunning, vm.AsksAtPowerOn = true, false
	findings := readiness.CheckVM(vm, readiness.Mode{})
	return append(warnings, findings.Warnings...), findings.Err()
}
