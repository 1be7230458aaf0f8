// Package machine describes a source VM in the terms that an import needs.
// Records store these types, so their JSON names are part of the record format.
package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Power is a VM's power state.
type Power string

// The power states, as vSphere spells them.
const (
	PoweredOn  Power = "poweredOn"
	PoweredOff Power = "poweredOff"
	Suspended  Power = "suspended"
)

// Entry is a VM as it is listed in the inventory.
type Entry struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Path string `json:"path"`
}

// VM is a source VM.
type VM struct {
	Entry
	// InstanceUUID tells this VM from a later one that is given the same id.
	InstanceUUID string `json:"instanceUUID"`
	// OldSMBIOS is true of firmware that declares SMBIOS 2.4, which changes how a guest reads BIOSUUID.
	OldSMBIOS bool `json:"oldSMBIOS,omitempty"`
	// BIOSUUID is the one that the guest sees. Clones may share it.
	BIOSUUID string `json:"biosUUID,omitempty"`
	Host     string `json:"host,omitempty"`
	GuestID  string `json:"guestId,omitempty"`
	Power    Power  `json:"power"`
	// Connection is vCenter's view of the VM: connected, orphaned and so on.
	Connection   string   `json:"connection"`
	Template     bool     `json:"template,omitempty"`
	ToolsRunning bool     `json:"toolsRunning,omitempty"`
	CPUs         int      `json:"cpus"`
	Cores        int      `json:"coresPerSocket"`
	MemoryMiB    int64    `json:"memoryMiB"`
	Firmware     Firmware `json:"firmware"`
	TPM          bool     `json:"tpm,omitempty"`
	// NoSATAController is true of a VM that is known to have none. Its guest may then lack the driver for one.
	NoSATAController bool `json:"noSATAController,omitempty"`
	// Disks has the boot disk first, then the others in the source's order.
	Disks []Disk `json:"disks"`
	// LeftOut has the disks that the operator does not want copied. They are not among Disks.
	LeftOut            []Disk `json:"leftOut,omitempty"`
	NICs               []NIC  `json:"nics,omitempty"`
	ChangeTracking     bool   `json:"changeTracking,omitempty"`
	Snapshots          int    `json:"snapshots,omitempty"`
	NeedsConsolidation bool   `json:"needsConsolidation,omitempty"`
	FaultTolerance     bool   `json:"faultTolerance,omitempty"`
	// PrecopySnapshots holds the ids of those Snapshots that Forklift made.
	PrecopySnapshots []string `json:"precopySnapshots,omitempty"`
	// RehearsalSnapshots counts those that a rehearsal reads. An import has them removed when it needs the VM.
	RehearsalSnapshots int `json:"rehearsalSnapshots,omitempty"`
	// Passthrough and Removable hold the labels of devices that cannot be copied.
	Passthrough []string `json:"passthrough,omitempty"`
	Removable   []string `json:"removable,omitempty"`
	// Question is what vSphere has stopped the VM to ask, with the answers that it takes.
	Question string `json:"question,omitempty"`
	// AsksAtPowerOn is true of a VM that will stop at a question when it is next started.
	AsksAtPowerOn bool `json:"asksAtPowerOn,omitempty"`
}

// Firmware is how a VM boots. The zero value is BIOS.
type Firmware struct {
	EFI        bool `json:"efi,omitempty"`
	SecureBoot bool `json:"secureBoot,omitempty"`
}

func (f Firmware) String() string {
	switch {
	case !f.EFI:
		return "BIOS"
	case f.SecureBoot:
		return "EFI with Secure Boot"
	default:
		return "EFI without Secure Boot"
	}
}

// Disk is a virtual disk.
type Disk struct {
	Key       int32  `json:"key"`
	Label     string `json:"label"`
	File      string `json:"file"`
	Datastore string `json:"datastore"`
	Bytes     int64  `json:"bytes"`
	// Bus is scsi, sata, ide or nvme. Controller is its number on that bus.
	Bus         string `json:"bus"`
	Controller  int32  `json:"controller"`
	Unit        int32  `json:"unit"`
	Independent bool   `json:"independent,omitempty"`
	RDM         bool   `json:"rdm,omitempty"`
	Shared      bool   `json:"shared,omitempty"`
	Encrypted   bool   `json:"encrypted,omitempty"`
	// ControllerSlot is vSphere's number for the controller's PCI slot, and ControllerModel its type of device. Older records lack both.
	ControllerSlot  int32  `json:"controllerSlot,omitempty"`
	ControllerModel string `json:"controllerModel,omitempty"`
	// Nonpersistent is true of an independent disk that forgets its changes at each power-off.
	Nonpersistent bool `json:"nonpersistent,omitempty"`
	// LargeSectors is true of a disk with 4 KiB sectors.
	LargeSectors bool `json:"largeSectors,omitempty"`
	// UUID outlasts snapshots and storage moves, but a clone may have it too. Older records lack it.
	UUID string `json:"uuid,omitempty"`
	// ContentID is equal for disks that hold the same bytes. It is known only while the VM is off.
	ContentID string `json:"contentId,omitempty"`
}

// DatastoreName is the name that vSphere shows, which leads the disk's file. It is empty if the file is not known.
func (d Disk) DatastoreName() string {
	inside, bracketed := strings.CutPrefix(d.File, "[")
	if name, _, closed := strings.Cut(inside+" ", "] "); bracketed && closed {
		return Unescape(name)
	}
	return ""
}

// Topology returns the VM's sockets and cores per socket.
func (vm VM) Topology() (sockets, cores int) {
	if vm.Cores < 1 || vm.CPUs%vm.Cores != 0 {
		return vm.CPUs, 1
	}
	return vm.CPUs / vm.Cores, vm.Cores
}

// IsWindows goes by what vSphere was told of the guest.
func (vm VM) IsWindows() bool { return strings.HasPrefix(strings.ToLower(vm.GuestID), "win") }

// Bytes is the size of all disks.
func (vm VM) Bytes() (total int64) {
	for _, disk := range vm.Disks {
		total += disk.Bytes
	}
	return total
}

// CopyKey is equal for two states of a VM when a transfer prepared for one
// serves the other: the same disks on the same datastores, and the same networks.
// Histories of open imports hold it, so its form is fixed. record.Record.CopyKey adds the disks' identity.
func (vm VM) CopyKey() string {
	var parts []string
	for _, disk := range vm.Disks {
		parts = append(parts, fmt.Sprintf("%d:%d:%s", disk.Key, disk.Bytes, disk.Datastore))
	}
	for _, nic := range vm.NICs {
		parts = append(parts, nic.NetworkID)
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

// busOrder is the order in which libvirt, and so virt-v2v, lists a VMware VM's disks.
var busOrder = []string{"scsi", "sata", "ide", "nvme"}

// OrderDisks sorts disks by bus, controller and unit, then moves the boot disk
// to the front. isBoot marks the disk that the VM's settings name, if they name one.
func OrderDisks(disks []Disk, isBoot func(Disk) bool) {
	slices.SortFunc(disks, func(a, b Disk) int {
		return cmp.Or(
			cmp.Compare(slices.Index(busOrder, a.Bus), slices.Index(busOrder, b.Bus)),
			cmp.Compare(a.Controller, b.Controller), cmp.Compare(a.Unit, b.Unit), cmp.Compare(a.Key, b.Key))
	})
	if at := slices.IndexFunc(disks, isBoot); at > 0 {
		boot := disks[at]
		copy(disks[1:at+1], disks[:at])
		disks[0] = boot
	}
}
