package vcenter

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/lab/estate"
)

func newContentID() string { return strings.ToLower(rand.Text()) }

// simulated returns the simulator's own object for a VM.
func (v *VCenter) simulated(id string) *simulator.VirtualMachine {
	return v.model.Map().Get(types.ManagedObjectReference{Type: "VirtualMachine", Value: id}).(*simulator.VirtualMachine)
}

// editDisks changes copies, because a reply that is being written may still hold the originals. The caller has locked the VM.
func editDisks(source *simulator.VirtualMachine, edit func(index int, backing *types.VirtualDiskFlatVer2BackingInfo)) {
	config, index := *source.Config, 0
	config.Hardware.Device = slices.Clone(config.Hardware.Device)
	for i, device := range config.Hardware.Device {
		disk, ok := device.(*types.VirtualDisk)
		if !ok {
			continue
		}
		if flat, ok := disk.Backing.(*types.VirtualDiskFlatVer2BackingInfo); ok {
			edited, backing := *disk, *flat
			edit(index, &backing)
			edited.Backing, config.Hardware.Device[i] = &backing, &edited
		}
		index++
	}
	config.ChangeVersion = time.Now().UTC().Format(time.RFC3339Nano)
	source.Config = &config
}

// Swap says what takes a disk's place.
type Swap struct {
	// Clone is true for a disk that was once cloned from the first, and so has its UUID.
	Clone bool
	// SameName is true if its file has the first one's name.
	SameName bool
}

// SwapDisk gives a VM another disk of the same size, in the same slot, with other bytes.
func (v *VCenter) SwapDisk(vm *VM, index int, swap Swap) error {
	old, err := os.Stat(vm.Paths[index])
	if err != nil {
		return err
	}
	file := vm.Files[index]
	if !swap.SameName {
		file = fmt.Sprintf("%s_%d.vmdk", strings.TrimSuffix(file, ".vmdk"), serial.Add(1))
	}
	if err := fill(v.pathOf(file), estate.Disk{SizeMiB: old.Size() >> 20}, rand.Text()); err != nil {
		return err
	}
	v.replaceFile(vm, index, file, func(backing *types.VirtualDiskFlatVer2BackingInfo) {
		backing.ContentId = newContentID()
		if !swap.Clone {
			backing.Uuid = newContentID()
		}
	})
	return nil
}

// MoveDisk is Storage vMotion, which keeps a disk's UUID and content id.
func (v *VCenter) MoveDisk(ctx context.Context, vm *VM, index int, datastore string) error {
	there := vm.VM
	there.Datastore = datastore
	if _, err := v.site(ctx, there); err != nil {
		return err
	}
	var file object.DatastorePath
	file.FromString(vm.Files[index])
	file.Datastore = datastore
	to := v.datastore(datastore).Reference()
	v.replaceFile(vm, index, file.String(), func(backing *types.VirtualDiskFlatVer2BackingInfo) { backing.Datastore = &to })
	return nil
}

func (v *VCenter) replaceFile(vm *VM, index int, file string, edit func(*types.VirtualDiskFlatVer2BackingInfo)) {
	path, source := v.pathOf(file), v.simulated(vm.ID)
	v.mu.Lock()
	vm.Files[index], vm.Paths[index], v.files[file] = file, path, vm
	v.mu.Unlock()
	v.own().WithLock(source, func() {
		editDisks(source, func(i int, backing *types.VirtualDiskFlatVer2BackingInfo) {
			if i == index {
				backing.FileName = file
				edit(backing)
			}
		})
	})
}
