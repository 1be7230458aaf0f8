package vsphere

import (
	"cmp"
	"context"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/rules/machine"
)

const (
	maxName      = 80
	retiredInfix = "-retired-"
)

// Quarantine returns the quarantine that the VM's name tells of, if it does. A long former name has been cut.
func (s Settings) Quarantine() machine.Quarantine {
	if former, retired := strings.CutSuffix(s.name, retiredInfix+s.id); retired {
		return machine.Quarantine{Name: s.name, FormerName: former}
	}
	return machine.Quarantine{}
}

// PlanQuarantine returns the VM's quarantine. An earlier one, which may be in place, keeps its memory of how the VM was.
func (s Settings) PlanQuarantine(earlier machine.Quarantine) machine.Quarantine {
	earlier.FormerName = cmp.Or(earlier.FormerName, s.Quarantine().FormerName, s.name)
	earlier.Name = quarantineName(earlier.FormerName, s.id)
	return earlier
}

// quarantineName has the id, because names must differ within a folder and long ones are cut.
func quarantineName(name, id string) string {
	suffix := retiredInfix + id
	if room := maxName - len(suffix); len(name) > room {
		name = strings.ToValidUTF8(name[:room], "")
		if escape := strings.LastIndex(name, "%"); escape >= 0 && escape > len(name)-len("%2f") {
			name = name[:escape]
		}
	}
	return name + suffix
}

// EnsureQuarantine is EnsureFence with a new name, and a warning at the top of the notes.
func (v *VCenter) EnsureQuarantine(ctx context.Context, s Settings, f machine.Fence, q machine.Quarantine, notice string) error {
	notes := above(retiredPrefix+"Do not power this VM on.", fencedNotes(f, notice, s.notesWithout(fencedPrefix, retiredPrefix)))
	return v.fence(ctx, s, f, types.VirtualMachineConfigSpec{Name: q.Name, Annotation: notes})
}

// restoreName leaves a name that someone has changed since. taken is true if another VM in the folder has the former one.
func (v *VCenter) restoreName(ctx context.Context, s Settings, q machine.Quarantine) (taken bool, err error) {
	if s.name != q.Name {
		return false, nil
	}
	err = v.change(ctx, "rename", s.id, func(vm *object.VirtualMachine) (*object.Task, error) { return vm.Rename(ctx, q.FormerName) })
	if fault.Is(err, &types.DuplicateName{}) {
		return true, nil
	}
	return false, err
}

// Destroy deletes a VM and its disks. vCenter refuses one that runs.
func (v *VCenter) Destroy(ctx context.Context, id string) error {
	err := v.change(ctx, "destroy", id, func(vm *object.VirtualMachine) (*object.Task, error) { return vm.Destroy(ctx) })
	if fault.Is(err, &types.ManagedObjectNotFound{}) {
		return nil
	}
	return err
}

// Destroying reports whether vCenter is at work on deleting a VM.
func (v *VCenter) Destroying(ctx context.Context, id string) (bool, error) {
	tasks, err := v.unfinishedTasks(ctx, id, "destroy")
	return len(tasks) > 0, err
}
