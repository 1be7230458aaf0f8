package execution

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/view/text"
)

// ErrSourceOn tells of a source that runs beside a committed target.
var ErrSourceOn = api.Errorf(api.CodeSourceChanged, "Something powered the source on after the commit.")

// VCenter returns the record's vCenter. The same VM id means another VM in any other.
func (i *Import) VCenter(ctx context.Context) (*vsphere.VCenter, error) {
	if i.Record.Transfer.IsUpload() {
		return nil, api.Errorf(api.CodeRefused, "%s is an upload, which has no source VM to go back to. Halt or delete its VMInstance yourself.", i.Record.ID)
	}
	vcenter, uuid, err := i.Login(ctx, i.Record.Input.Source)
	if err == nil && uuid != i.Record.VCenterUUID {
		return nil, api.Errorf(api.CodeSourceInvalid, "Source %q now points at another vCenter than the one this import began with. Point it back.", i.Source.Name)
	}
	return vcenter, err
}

// LiveVM reads the source VM as it is now, with the addresses that the record knows if the guest reports none.
// Its Disks are only those that the import copies.
func (i *Import) LiveVM(ctx context.Context) (machine.VM, error) {
	vcenter, err := i.VCenter(ctx)
	if err != nil {
		return machine.VM{}, err
	}
	vm, err := vcenter.Describe(ctx, i.Record.VM.ID)
	vm.Path = i.Record.VM.Path
	vm = vm.Remembering(i.Record.VM)
	// The operator's names for disks are read only until a record has the disks themselves.
	if err == nil && len(i.Record.VM.Disks) == 0 {
		return vm.LeavingOut(i.Record.Input.LeaveOutDisks)
	}
	return vm.StillLeavingOut(i.Record.VM.LeftOut), err
}

// Power reads the source's power. An upload has no source, and counts as off.
func (i *Import) Power(ctx context.Context) (*vsphere.VCenter, machine.Power, error) {
	if i.Record.Transfer.IsUpload() {
		return nil, machine.PoweredOff, nil // files do not run
	}
	vcenter, err := i.VCenter(ctx)
	if err != nil {
		return nil, "", err
	}
	power, err := vcenter.Power(ctx, i.Record.VM.ID)
	return vcenter, power, err
}

// StoppedVM reads the source, and refuses unless it is off with the disks that were checked.
func (i *Import) StoppedVM(ctx context.Context) (machine.VM, error) {
	vm, err := i.LiveVM(ctx)
	switch {
	case err != nil:
		return vm, err
	case vm.Connection != "connected":
		return vm, errors.New("vCenter reports the source as " + vm.Connection + ", so it cannot be seen to be off")
	case vm.Power != machine.PoweredOff || vm.Question != "":
		return vm, api.Errorf(api.CodeSourceChanged, "Something powered the source on during the cutover, so the copy may be out of date. Find what did, and import again.")
	case !machine.SameDisks(vm, i.Record.VM):
		return vm, api.Errorf(api.CodeSourceChanged, "The source's disks were changed during the cutover, so the copy is not whole. Import again.")
	}
	return vm, nil
}

// ConfirmSource refuses unless there is a source that a rollback could go back to.
func (i *Import) ConfirmSource(ctx context.Context) error {
	if err := RefuseDoomed(i.Record); err != nil {
		return err
	}
	vm, err := i.LiveVM(ctx)
	switch {
	case err != nil:
		return err
	case vm.Connection != "connected" || vm.Template || vm.InstanceUUID != i.Record.VM.InstanceUUID || len(vm.Disks) < len(i.Record.VM.Disks):
		return api.Errorf(api.CodeSourceChanged, "The source cannot be gone back to: it is disconnected, has become a template or another VM, or has lost a disk. Repair it in vCenter first.")
	}
	vcenter, err := i.VCenter(ctx)
	if err == nil {
		err = vcenter.CheckCanLift(ctx, vm.ID, i.Record.Fenced())
	}
	if err != nil || !i.Record.WasRunning {
		return err
	}
	return vcenter.CheckCanPowerOn(ctx, vm)
}

// RefuseDoomed says why there is no going back to a source that is gone, or may be.
func RefuseDoomed(rec *record.Record) error {
	switch {
	case rec.Retirement.Destroyed():
		return api.Errorf(api.CodeSourceDestroyed, "The source was destroyed at %s, so the target is the only copy.", api.FormatTime(rec.Retirement.DestroyedAt))
	case rec.Retirement.Doomed():
		return api.Errorf(api.CodeSourceDestroyed, "vCenter has been asked to destroy the source. Run `vmferry retire %s`, which calls that off if the source is still there.", text.Shell(rec.ID))
	}
	return nil
}

// ShutdownPatience is how long the guest gets to stop by itself.
func (i *Import) ShutdownPatience() time.Duration {
	return cmp.Or(i.Record.Input.ForceStopAfter.Value(), i.Timing.Shutdown)
}
