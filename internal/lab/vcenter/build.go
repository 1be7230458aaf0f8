package vcenter

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/lab/sparse"
)

// escape is what vSphere does to a name.
var escape = strings.NewReplacer("%", "%25", "/", "%2f", `\`, "%5c").Replace

const defaultDatastore = "LocalDS_0"

var serial atomic.Int64

// datastore returns a datastore by name, or nil. No name means the simulator's own.
func (v *VCenter) datastore(name string) *simulator.Datastore {
	for _, entity := range v.model.Map().All("Datastore") {
		if entity.Entity().Name == cmp.Or(name, defaultDatastore) {
			return entity.(*simulator.Datastore)
		}
	}
	return nil
}

// pathOf returns where a disk's bytes are: in the flat file beside its descriptor. A snapshot's delta leads to the same file.
func (v *VCenter) pathOf(file string) string {
	var parsed object.DatastorePath
	parsed.FromString(linkName(file, 0))
	return filepath.Join(v.root, simulator.VirtualDiskBackingFileName(parsed.Path))
}

// Add creates a VM.
func (v *VCenter) Add(ctx context.Context, described estate.VM) (*VM, error) {
	described, err := described.Complete()
	vm := &VM{VM: described}
	if err == nil {
		err = v.create(ctx, vm)
	}
	if err == nil {
		err = v.finish(ctx, vm)
	}
	if err == nil && vm.Autostart {
		err = v.startAtBoot(ctx, vm.ID)
	}
	if err != nil {
		return nil, fmt.Errorf("create VM %q: %w", described.Name, err)
	}
	return vm, nil
}

func (v *VCenter) create(ctx context.Context, vm *VM) error {
	site, err := v.site(ctx, vm.VM)
	if err != nil {
		return err
	}
	// The simulator names files after the VM, whose own name may be anything, so that comes later.
	plain := fmt.Sprint("vm", serial.Add(1))
	directory := fmt.Sprintf("[%s] %s/", v.datastore(vm.Datastore).Name, plain)
	spec := types.VirtualMachineConfigSpec{
		Name: plain, GuestId: vm.GuestID, Firmware: vm.Firmware, NumCPUs: vm.CPUs, NumCoresPerSocket: &vm.CoresPerSocket, MemoryMB: vm.MemoryMiB,
		Files:                 &types.VirtualMachineFileInfo{VmPathName: directory + "vm.vmx"},
		BootOptions:           &types.VirtualMachineBootOptions{EfiSecureBootEnabled: &vm.SecureBoot},
		ChangeTrackingEnabled: new(estate.On(vm.CBT)),
		ExtraConfig:           []types.BaseOptionValue{&types.OptionValue{Key: "ctkEnabled", Value: strconv.FormatBool(estate.On(vm.CBT))}},
	}
	devices, err := v.devices(vm, directory, site.networks)
	if err != nil {
		return err
	}
	if spec.DeviceChange, err = devices.ConfigSpec(types.VirtualDeviceConfigSpecOperationAdd); err != nil {
		return err
	}
	made, err := v.Task(ctx, func() (*object.Task, error) { return site.folder.CreateVM(ctx, spec, site.pool, site.host) })
	if err != nil {
		return err
	}
	vm.ID = made.(types.ManagedObjectReference).Value
	v.denyAround(vm, site)
	vm.Adapters = v.withMACs(vm)
	for i, disk := range vm.Disks {
		vm.Paths = append(vm.Paths, v.pathOf(vm.Files[i]))
		if err := fill(vm.Paths[i], disk, fmt.Sprint(vm.Folder, "/", vm.Name, "/", i)); err != nil {
			return err
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.vms[vm.ID] = vm
	for _, file := range vm.Files {
		v.files[file] = vm
	}
	return nil
}

func (v *VCenter) devices(vm *VM, directory string, networks []types.ManagedObjectReference) (object.VirtualDeviceList, error) {
	var devices object.VirtualDeviceList
	controllers := map[string]types.BaseVirtualController{}
	for i, disk := range vm.Disks {
		if controllers[disk.Controller] == nil {
			controllers[disk.Controller] = newController(disk.Controller, devices.NewKey())
			devices = append(devices, controllers[disk.Controller].(types.BaseVirtualDevice))
		}
		datastore := v.datastore(cmp.Or(disk.Datastore, vm.Datastore))
		_, folder, _ := strings.Cut(directory, "] ")
		vm.Files = append(vm.Files, fmt.Sprintf("[%s] %sdisk%d.vmdk", datastore.Name, folder, i))
		device := devices.CreateDisk(controllers[disk.Controller], datastore.Reference(), vm.Files[i])
		device.Key, device.CapacityInBytes = devices.NewKey(), disk.SizeMiB<<20
		device.DeviceInfo = &types.Description{Label: fmt.Sprint("Hard disk ", i+1)}
		if disk.File != "" {
			info, err := os.Stat(disk.File)
			if err != nil {
				return nil, err
			}
			device.CapacityInBytes = info.Size()
		}
		backing := device.Backing.(*types.VirtualDiskFlatVer2BackingInfo)
		backing.ContentId = newContentID()
		if disk.Native4K {
			device.VirtualDiskFormat = string(types.DatastoreSectorFormatNative_4k)
		}
		if disk.Independent {
			backing.DiskMode = string(types.VirtualDiskModeIndependent_persistent)
		}
		if disk.MultiWriter {
			backing.Sharing = string(types.VirtualDiskSharingSharingMultiWriter)
		}
		if disk.RDM {
			device.Backing = &types.VirtualDiskRawDiskMappingVer1BackingInfo{
				VirtualDeviceFileBackingInfo: backing.VirtualDeviceFileBackingInfo, CompatibilityMode: "physicalMode", DiskMode: backing.DiskMode,
			}
		}
		devices = append(devices, device)
	}
	for i, network := range networks {
		devices = append(devices, newAdapter(i, vm.NICs[i], network))
	}
	if vm.SATAController && controllers["sata0"] == nil {
		devices = append(devices, newController("sata0", devices.NewKey()).(types.BaseVirtualDevice))
	}
	devices, err := v.addMedia(devices, vm, directory)
	if err != nil {
		return nil, err
	}
	if vm.TPM {
		devices = append(devices, &types.VirtualTPM{VirtualDevice: types.VirtualDevice{Key: devices.NewKey()}})
	}
	return devices, nil
}

// newController makes the controller that a name such as scsi1 stands for.
func newController(name string, key int32) types.BaseVirtualController {
	base := types.VirtualController{VirtualDevice: types.VirtualDevice{Key: key}, BusNumber: int32(name[4] - '0')}
	switch name[:4] {
	case "sata":
		return &types.VirtualAHCIController{VirtualSATAController: types.VirtualSATAController{VirtualController: base}}
	case "nvme":
		return &types.VirtualNVMEController{VirtualController: base}
	default:
		return &types.ParaVirtualSCSIController{VirtualSCSIController: types.VirtualSCSIController{
			VirtualController: base, SharedBus: types.VirtualSCSISharingNoSharing, ScsiCtlrUnitNumber: 7,
		}}
	}
}

func fill(path string, disk estate.Disk, seed string) error {
	flat, err := os.Create(path)
	if err != nil {
		return err
	}
	if disk.File == "" {
		return errors.Join(fillSeeded(flat, disk, seed), flat.Close())
	}
	file, err := os.Open(disk.File)
	if err == nil {
		err = errors.Join(sparse.Copy(path, file), file.Close())
	}
	return errors.Join(err, flat.Close())
}

// fillSeeded gives a disk that is half full data and holes in turn.
func fillSeeded(flat *os.File, disk estate.Disk, seed string) error {
	size, random := disk.SizeMiB<<20, rand.NewChaCha8(sha256.Sum256([]byte(seed)))
	run := size
	if disk.Fill == estate.Half {
		run = min(size/8, 32<<20)
	}
	for at := int64(0); at < size && disk.Fill != estate.Empty; at += 2 * run {
		if _, err := io.CopyN(io.NewOffsetWriter(flat, at), random, min(run, size-at)); err != nil {
			return err
		}
	}
	return flat.Truncate(size)
}

// finish sets what can be set only on a VM that exists.
func (v *VCenter) finish(ctx context.Context, vm *VM) error {
	source := v.Object(vm.ID)
	v.describeSurroundings(vm)
	v.publishSpace(v.own()) // the simulator has charged the whole of each thin disk
	var spec types.VirtualMachineConfigSpec
	for i, disk := range vm.Disks {
		if !disk.Boot {
			continue
		}
		devices, err := source.Device(ctx)
		if err != nil {
			return err
		}
		boot := devices.SelectByType((*types.VirtualDisk)(nil))[i].GetVirtualDevice()
		spec.BootOptions = &types.VirtualMachineBootOptions{EfiSecureBootEnabled: &vm.SecureBoot, BootOrder: []types.BaseVirtualMachineBootOptionsBootableDevice{
			&types.VirtualMachineBootOptionsBootableDiskDevice{DeviceKey: boot.Key},
		}}
	}
	_, err := v.Task(ctx, func() (*object.Task, error) { return source.Reconfigure(ctx, spec) })
	if err == nil {
		_, err = v.Task(ctx, func() (*object.Task, error) { return source.Rename(ctx, escape(vm.Name)) })
	}
	for i := 0; i < vm.Snapshots && err == nil; i++ {
		_, err = v.Task(ctx, func() (*object.Task, error) {
			return source.CreateSnapshot(ctx, fmt.Sprint("backup-", i+1), "", false, false)
		})
	}
	switch {
	case err != nil:
	case vm.Template:
		err = source.MarkAsTemplate(ctx)
	case estate.On(vm.PoweredOn):
		_, err = v.Task(ctx, func() (*object.Task, error) { return source.PowerOn(ctx) })
	}
	return err
}
