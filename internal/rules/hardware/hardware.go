// Package hardware decides what a source VM's VMInstance looks like.
// Records store Spec, so its JSON names are part of the record format.
package hardware

import (
	"cmp"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// Catalog is what a cluster offers a VMInstance in one namespace.
type Catalog struct {
	// FirmwareField is false on a Cozystack release that takes firmware from the profile only.
	FirmwareField bool
	Profiles      []Profile
	InstanceTypes []InstanceType
}

// InstanceType is a VirtualMachineClusterInstancetype.
type InstanceType struct {
	Name      string
	CPUs      int
	MemoryMiB int64
}

// Spec is the VMInstance's hardware. With an InstanceType, Sockets and
// MemoryMiB are that type's.
type Spec struct {
	InstanceType string           `json:"instanceType,omitempty"`
	Sockets      int              `json:"sockets"`
	Cores        int              `json:"coresPerSocket"`
	MemoryMiB    int64            `json:"memoryMiB"`
	Profile      string           `json:"profile,omitempty"`
	Firmware     machine.Firmware `json:"firmware"`
	// FirmwareField is false when Profile is what gives the firmware.
	FirmwareField bool     `json:"firmwareField,omitempty"`
	DiskBus       string   `json:"diskBus"`
	Networks      []string `json:"networks,omitempty"`
	// Adapters has an entry for each of the source's, in its order. Older records lack it.
	Adapters []Adapter `json:"adapters,omitempty"`
	// UUID and Serial are the firmware's, as the guest read them on the source. Where they are empty the target gets its own.
	UUID   string `json:"uuid,omitempty"`
	Serial string `json:"serial,omitempty"`
	// NICModel is the profile's. It is empty for virtio.
	NICModel string `json:"nicModel,omitempty"`
	// ConsoleLog is true if the VM is to keep a log of its serial console, which the checks read.
	ConsoleLog bool `json:"consoleLog,omitempty"`
}

// Design is a Spec and how it differs from the source.
type Design struct {
	Spec           Spec
	NotCarriedOver []string
	Warnings       []string
}

// Choose designs the target of vm, or says why this cluster cannot hold it. Connect adds its networks.
func Choose(vm machine.VM, in api.ImportInput, catalog Catalog) (Design, error) {
	d := Design{Spec: Spec{
		MemoryMiB: vm.MemoryMiB, Firmware: vm.Firmware, FirmwareField: catalog.FirmwareField,
		// A raw copy installs no drivers, and every guest has one for SATA.
		DiskBus: cmp.Or(in.DiskBus, "sata"),
	}}
	d.Spec.Sockets, d.Spec.Cores = vm.Topology()
	if err := d.applyInstanceType(in.InstanceType, catalog); err != nil {
		return Design{}, err
	}
	if err := d.chooseProfile(vm, in.InstanceProfile, catalog); err != nil {
		return Design{}, err
	}
	for _, disk := range vm.LeftOut {
		d.NotCarriedOver = append(d.NotCarriedOver, "Disk "+disk.Title()+": it is left out, as asked, and only the source has its data")
	}
	if vm.Firmware.EFI {
		d.NotCarriedOver = append(d.NotCarriedOver, "EFI variables: boot entries and enrolled keys are lost, and the target starts its loader from EFI/BOOT")
	}
	if vm.TPM {
		d.NotCarriedOver = append(d.NotCarriedOver, "TPM contents: suspend BitLocker, or have the recovery keys at hand")
	}
	if vm.Snapshots > vm.RehearsalSnapshots && !in.Warm {
		d.NotCarriedOver = append(d.NotCarriedOver, "Snapshots: only the disks' current state is copied")
	}
	d.NotCarriedOver = append(d.NotCarriedOver, vm.Removable...)
	return d, nil
}

func (d *Design) applyInstanceType(name string, catalog Catalog) error {
	if name == "" {
		return nil
	}
	for _, t := range catalog.InstanceTypes {
		if t.Name == name {
			d.Spec.InstanceType, d.Spec.Sockets, d.Spec.Cores, d.Spec.MemoryMiB = name, t.CPUs, 1, t.MemoryMiB
			return nil
		}
	}
	return api.Errorf(api.CodeInstanceTypeNotFound,
		"The cluster has no instance type %q. List them with `kubectl get virtualmachineclusterinstancetypes`, or leave it out to keep the source's CPU and memory.", name)
}
