// Package guest holds what the worker and the program that adapts a guest tell each other.
// The packages below it are that program, which runs in a Job as `vmferry tool adapt PLAN`.
package guest

// Plan is the work of one adapting Job. It is the program's argument, as JSON.
type Plan struct {
	// Mode is api.AdaptAuto or api.AdaptVirtV2V.
	Mode string `json:"mode"`
	// Disks are raw block devices or files, in boot order.
	Disks []Disk `json:"disks"`
	// LeftOut are the source's other disks, which have no Path. They counted when the guest named its disks.
	LeftOut []Disk `json:"leftOut,omitempty"`
	// Scratch is a folder that outlives the Pod. It holds the overlays and how far the work has come.
	Scratch string `json:"scratch"`
	// Trial asks only what would be changed. The disks are of a guest that still runs, and are not written.
	Trial bool `json:"trial,omitempty"`
	// VirtioWin is a folder with the virtio-win drivers, or empty.
	VirtioWin string `json:"virtioWin,omitempty"`

	EFI        bool `json:"efi,omitempty"`
	SecureBoot bool `json:"secureBoot,omitempty"`
	// DiskBus is the one that the user asked for. If it is empty, Result chooses.
	DiskBus string `json:"diskBus,omitempty"`
	// NICModel is that of all the target's adapters: virtio, e1000e, e1000 or rtl8139.
	NICModel string `json:"nicModel"`
	// Adapters are the source's, in its order. A bare image may have none.
	Adapters []Adapter `json:"adapters,omitempty"`
	// Announce asks that a guest with no agent be made to write Announcement on its serial console at each boot.
	// A login there is not enough: KubeVirt logs only whole lines, and so never the prompt.
	Announce bool `json:"announce,omitempty"`
}

// Announcement is the line by which a guest says on its serial console that it has booted.
const Announcement = "vmferry: the guest has booted"

// Disk is a copied disk.
type Disk struct {
	Path string `json:"path"`
	// Bus is where the source had it: scsi, sata, ide or nvme. It is empty if that is not known.
	Bus        string `json:"bus,omitempty"`
	Controller int32  `json:"controller,omitempty"`
	Unit       int32  `json:"unit,omitempty"`
	// PCISlot and Model are those of the controller, and UUID is vSphere's for the disk. Each may be unknown.
	PCISlot int32  `json:"pciSlot,omitempty"`
	Model   string `json:"model,omitempty"`
	UUID    string `json:"uuid,omitempty"`
}

// Adapter is a network adapter of the source. All but Place may be unknown.
type Adapter struct {
	MAC string `json:"mac,omitempty"`
	// PCISlot is vSphere's number for its place, from which Linux makes a name such as ens192.
	PCISlot int32 `json:"pciSlot,omitempty"`
	// Addresses have their prefix lengths, and are as VMware Tools last reported them.
	Addresses []string `json:"addresses,omitempty"`
	// Place is among the target's adapters: PodPlace, then one for each other network. It is LeftOut for one that the target lacks.
	Place int `json:"place"`
}

// The values of Adapter.Place that are not on a network of the tenant. The target always has an adapter at PodPlace.
const (
	PodPlace = 0
	LeftOut  = -1
)

// Result is the last line that the program prints, as JSON. It then exits with 0.
// Any other exit is a passing fault, and the program is run again on the same Scratch.
type Result struct {
	// Refusal says why the guest cannot be adapted, and what to do. The disks are then unchanged.
	Refusal string `json:"refusal,omitempty"`
	// OS is empty if the disks hold no operating system.
	OS string `json:"os,omitempty"`
	// Changes and Risks are sentences for the operator.
	Changes []string `json:"changes,omitempty"`
	Risks   []string `json:"risks,omitempty"`
	// DiskBus is the bus that the guest is to have. If it is empty, the target keeps its default, SATA.
	DiskBus string `json:"diskBus,omitempty"`
	// DHCP has the places of the adapters that the guest is known to set up by DHCP.
	DHCP []int `json:"dhcp,omitempty"`
	// Tagged has the places of those whose addresses are on VLANs that the guest tags itself.
	Tagged []int `json:"tagged,omitempty"`
	// GivesSign is true of a guest that is sure to show that it has booted: by its agent, a serial login, or Announcement.
	// It is never true of Windows, where security software may block the service that announces.
	GivesSign bool `json:"givesSign,omitempty"`
}
