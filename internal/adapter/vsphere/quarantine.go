package vsphere

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/rules/machine"
)

const (
	maxName = 80
	// noticePrefix starts the line that a quarantine adds to a VM's notes. The rest of them is the owner's, and is never stored.
	noticePrefix = "Retired by vmferry. "
)

// Settings is the part of a VM that a quarantine changes. A change that is made from them
// carries their version, so vCenter refuses it if the VM was reconfigured meanwhile.
type Settings struct {
	id, name, notes, version string
	on                       bool
	adapters                 []types.BaseVirtualDevice
}

// Settings reads a VM.
func (v *VCenter) Settings(ctx context.Context, id string) (Settings, error) {
	raw, err := v.read(ctx, id, "name", "config", "runtime.powerState")
	if err != nil {
		return Settings{}, err
	}
	if raw.Config == nil {
		return Settings{}, fmt.Errorf("vCenter cannot read the configuration of %s", id)
	}
	return Settings{
		id: id, name: raw.Name, notes: raw.Config.Annotation, version: raw.Config.ChangeVersion,
		on:       raw.Runtime.PowerState == types.VirtualMachinePowerStatePoweredOn,
		adapters: object.VirtualDeviceList(raw.Config.Hardware.Device).SelectByType((*types.VirtualEthernetCard)(nil)),
	}, nil
}

// On reports whether the VM was running.
func (s Settings) On() bool { return s.on }

// Plan returns the VM's quarantine. An earlier one, which may be in place, keeps its memory of how the VM was.
func (s Settings) Plan(earlier machine.Quarantine) machine.Quarantine {
	q := machine.Quarantine{FormerName: cmp.Or(earlier.FormerName, s.name), Adapters: slices.Clone(earlier.Adapters)}
	q.Name = quarantineName(q.FormerName, s.id)
	for _, adapter := range s.adapters {
		if device := adapter.GetVirtualDevice(); value(device.Connectable).StartConnected && !slices.Contains(q.Adapters, device.Key) {
			q.Adapters = append(q.Adapters, device.Key)
		}
	}
	return q
}

// quarantineName has the id, because names must differ within a folder and long ones are cut.
func quarantineName(name, id string) string {
	suffix := "-retired-" + id
	if room := maxName - len(suffix); len(name) > room {
		name = strings.ToValidUTF8(name[:room], "")
		if escape := strings.LastIndex(name, "%"); escape >= 0 && escape > len(name)-len("%2f") {
			name = name[:escape]
		}
	}
	return name + suffix
}

func (s Settings) ownNotes() string {
	lines := slices.DeleteFunc(strings.Split(s.notes, "\n"), func(line string) bool { return strings.HasPrefix(line, noticePrefix) })
	return strings.Join(lines, "\n")
}

// connect returns the edits that make the chosen adapters connect, or not.
func (s Settings) connect(keys []int32, connected bool) (edits []types.BaseVirtualDeviceConfigSpec) {
	for _, adapter := range s.adapters {
		device := adapter.GetVirtualDevice()
		was := value(device.Connectable)
		want := was
		if want.StartConnected = connected; s.on || !connected {
			want.Connected = connected
		}
		if slices.Contains(keys, device.Key) && want != was {
			device.Connectable = &want
			edits = append(edits, &types.VirtualDeviceConfigSpec{Operation: types.VirtualDeviceConfigSpecOperationEdit, Device: adapter})
		}
	}
	return edits
}

// EnsureQuarantine renames a VM, puts a notice in its notes and disconnects its adapters, in one task.
func (v *VCenter) EnsureQuarantine(ctx context.Context, s Settings, q machine.Quarantine, notice string) error {
	notes := noticePrefix + strings.Join(strings.Fields(notice), " ")
	if own := s.ownNotes(); strings.TrimSpace(own) != "" {
		notes += "\n" + own
	}
	edits := s.connect(q.Adapters, false)
	if s.name == q.Name && s.notes == notes && edits == nil {
		return nil
	}
	return v.reconfigure(ctx, s, types.VirtualMachineConfigSpec{Name: q.Name, Annotation: notes, DeviceChange: edits})
}

// ErrNameTaken means that a quarantine has been lifted, except that another VM in the folder has the former name.
var ErrNameTaken = errors.New("another VM has taken the name")

// LiftQuarantine undoes EnsureQuarantine, and keeps what people have changed since. With fence it
// reconfigures the VM even if nothing is to be undone, so that a quarantine still on its way is refused.
func (v *VCenter) LiftQuarantine(ctx context.Context, s Settings, q machine.Quarantine, fence bool) error {
	if notes, edits := s.ownNotes(), s.connect(q.Adapters, true); fence || notes != s.notes || edits != nil {
		// govmomi leaves an empty string out of the request, which would keep the notice.
		if err := v.reconfigure(ctx, s, types.VirtualMachineConfigSpec{Annotation: cmp.Or(notes, " "), DeviceChange: edits}); err != nil {
			return err
		}
	}
	if s.name != q.Name {
		return nil
	}
	err := v.change(ctx, "rename", s.id, func(vm *object.VirtualMachine) (*object.Task, error) { return vm.Rename(ctx, q.FormerName) })
	if fault.Is(err, &types.DuplicateName{}) {
		return ErrNameTaken
	}
	return err
}

func (v *VCenter) reconfigure(ctx context.Context, s Settings, spec types.VirtualMachineConfigSpec) error {
	spec.ChangeVersion = s.version
	return v.change(ctx, "reconfigure", s.id, func(vm *object.VirtualMachine) (*object.Task, error) { return vm.Reconfigure(ctx, spec) })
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

// CheckRetirePrivileges refuses a user who could not put a VM in quarantine and take it out, or not destroy it.
func (v *VCenter) CheckRetirePrivileges(ctx context.Context, id string, destroy bool) error {
	privileges := []string{
		"VirtualMachine.Config.Rename", "VirtualMachine.Config.Annotation", "VirtualMachine.Config.EditDevice", "VirtualMachine.Interact.DeviceConnection",
	}
	if destroy {
		privileges = append(privileges, "VirtualMachine.Inventory.Delete")
	}
	lacking, err := v.lacking(ctx, id, privileges...)
	if lacking != nil {
		return v.denied(strings.Join(lacking, ", "))
	}
	return err
}
