package vsphere

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/naming"
)

// How Forklift marks its snapshots (pkg/controller/plan/adapter/vsphere/client.go).
const (
	precopyName        = "forklift-migration-precopy"
	precopyDescription = "Forklift Operator warm migration precopy"
)

func describe(raw mo.VirtualMachine, networks map[string]string) machine.VM {
	vm := machine.VM{
		Entry:              machine.Entry{ID: raw.Self.Value, Name: machine.Unescape(raw.Name)},
		Power:              machine.Power(raw.Runtime.PowerState),
		Connection:         string(raw.Runtime.ConnectionState),
		NeedsConsolidation: raw.Runtime.ConsolidationNeeded,
		ToolsRunning:       raw.Guest != nil && raw.Guest.ToolsRunningStatus == "guestToolsRunning",
	}
	vm.Question = describeQuestion(raw.Runtime.Question)
	if raw.Runtime.Host != nil {
		vm.Host = raw.Runtime.Host.Value
	}
	if raw.Snapshot != nil {
		countSnapshots(&vm, raw.Snapshot.RootSnapshotList)
	}
	config := raw.Config
	if config == nil {
		vm.Connection = "inaccessible"
		return vm
	}
	vm.InstanceUUID, vm.BIOSUUID, vm.GuestID, vm.Template = config.InstanceUuid, config.Uuid, config.GuestId, config.Template
	vm.CPUs, vm.Cores = int(config.Hardware.NumCPU), int(value(config.Hardware.NumCoresPerSocket))
	vm.OldSMBIOS = hasOldSMBIOS(config)
	vm.MemoryMiB = int64(config.Hardware.MemoryMB)
	vm.ChangeTracking, vm.FaultTolerance = value(config.ChangeTrackingEnabled), config.FtInfo != nil
	vm.Firmware.EFI = config.Firmware == "efi"
	vm.Firmware.SecureBoot = vm.Firmware.EFI && value(value(config.BootOptions).EfiSecureBootEnabled)
	addDevices(&vm, config.Hardware.Device)
	vm.NICs = describeNICs(raw, networks)
	vm.AsksAtPowerOn = asksAtPowerOn(config)
	machine.OrderDisks(vm.Disks, bootDisk(config))
	return vm
}

func value[T any](pointer *T) (v T) {
	if pointer != nil {
		v = *pointer
	}
	return v
}

func countSnapshots(vm *machine.VM, trees []types.VirtualMachineSnapshotTree) {
	for _, tree := range trees {
		vm.Snapshots++
		if tree.Description == ownSnapshotNote && tree.Name == naming.StagedPrefix(naming.KeyOfStaged(tree.Name))+naming.RehearsalSnapshot {
			vm.RehearsalSnapshots++
		}
		if tree.Name == precopyName && tree.Description == precopyDescription {
			vm.PrecopySnapshots = append(vm.PrecopySnapshots, tree.Snapshot.Value)
		}
		countSnapshots(vm, tree.ChildSnapshotList)
	}
}

func addDevices(vm *machine.VM, devices object.VirtualDeviceList) {
	vm.NoSATAController = true
	for _, device := range devices {
		base := device.GetVirtualDevice()
		label := devices.Name(device)
		if base.DeviceInfo != nil {
			label = cmp.Or(base.DeviceInfo.GetDescription().Label, label)
		}
		switch d := device.(type) {
		case *types.VirtualDisk:
			disk := describeDisk(d, label, devices.FindByKey(d.ControllerKey))
			if vm.Power != machine.PoweredOff {
				disk.ContentID = "" // vSphere does not keep it up to date
			}
			vm.Disks = append(vm.Disks, disk)
		case types.BaseVirtualSATAController:
			vm.NoSATAController = false
		case *types.VirtualTPM:
			vm.TPM = true
		case *types.VirtualPCIPassthrough, *types.VirtualSCSIPassthrough, *types.VirtualNVDIMM:
			vm.Passthrough = append(vm.Passthrough, label)
		case *types.VirtualUSB:
			vm.Removable = append(vm.Removable, fmt.Sprintf("USB device %q", label))
		case *types.VirtualCdrom:
			if iso, ok := d.Backing.(*types.VirtualCdromIsoBackingInfo); ok {
				vm.Removable = append(vm.Removable, fmt.Sprintf("The mounted ISO %q", iso.FileName))
			}
		}
	}
}

func describeDisk(raw *types.VirtualDisk, label string, controller types.BaseVirtualDevice) machine.Disk {
	disk := machine.Disk{Key: raw.Key, Label: label, Unit: value(raw.UnitNumber), Bytes: cmp.Or(raw.CapacityInBytes, raw.CapacityInKB*1024)}
	if c, ok := controller.(types.BaseVirtualController); ok {
		disk.Controller = c.GetVirtualController().BusNumber
		disk.ControllerModel = object.VirtualDeviceList{}.TypeName(controller)
		if slot, ok := controller.GetVirtualDevice().SlotInfo.(*types.VirtualDevicePciBusSlotInfo); ok {
			disk.ControllerSlot = max(slot.PciSlotNumber, 0)
		}
	}
	switch c := controller.(type) {
	case types.BaseVirtualSCSIController:
		sharing := c.GetVirtualSCSIController().SharedBus
		disk.Bus, disk.Shared = "scsi", sharing != "" && sharing != types.VirtualSCSISharingNoSharing
	case types.BaseVirtualSATAController:
		disk.Bus = "sata"
	case *types.VirtualNVMEController:
		disk.Bus = "nvme"
	default:
		disk.Bus = "ide"
	}
	if file, ok := raw.Backing.(types.BaseVirtualDeviceFileBackingInfo); ok {
		info := file.GetVirtualDeviceFileBackingInfo()
		disk.File, disk.Datastore = info.FileName, value(info.Datastore).Value
	}
	mode := ""
	switch backing := raw.Backing.(type) {
	case *types.VirtualDiskFlatVer2BackingInfo:
		mode, disk.Encrypted = backing.DiskMode, backing.KeyId != nil
		disk.UUID, disk.ContentID = backing.Uuid, backing.ContentId
		disk.Shared = disk.Shared || backing.Sharing == string(types.VirtualDiskSharingSharingMultiWriter)
	case *types.VirtualDiskSeSparseBackingInfo:
		mode, disk.Encrypted = backing.DiskMode, backing.KeyId != nil
		disk.UUID, disk.ContentID = backing.Uuid, backing.ContentId
	case *types.VirtualDiskSparseVer2BackingInfo:
		mode, disk.Encrypted = backing.DiskMode, backing.KeyId != nil
		disk.UUID, disk.ContentID = backing.Uuid, backing.ContentId
	case *types.VirtualDiskRawDiskMappingVer1BackingInfo:
		disk.RDM, mode = true, backing.DiskMode
		disk.Shared = disk.Shared || backing.Sharing == string(types.VirtualDiskSharingSharingMultiWriter)
	case *types.VirtualDiskRawDiskVer2BackingInfo:
		disk.RDM = true
	}
	disk.Independent = strings.HasPrefix(mode, "independent")
	disk.Nonpersistent = mode == string(types.VirtualDiskModeIndependent_nonpersistent)
	disk.LargeSectors = raw.VirtualDiskFormat == string(types.DatastoreSectorFormatNative_4k)
	return disk
}

// bootDisk recognises the first disk of the boot order, or of the older bios.hddOrder setting.
func bootDisk(config *types.VirtualMachineConfigInfo) func(machine.Disk) bool {
	for _, device := range value(config.BootOptions).BootOrder {
		if boot, ok := device.(*types.VirtualMachineBootOptionsBootableDiskDevice); ok {
			return func(d machine.Disk) bool { return d.Key == boot.DeviceKey }
		}
	}
	order, _ := object.OptionValueList(config.ExtraConfig).GetString("bios.hddOrder")
	first, _, _ := strings.Cut(order, ",")
	return func(d machine.Disk) bool {
		return strings.EqualFold(strings.TrimSpace(first), d.Slot())
	}
}
