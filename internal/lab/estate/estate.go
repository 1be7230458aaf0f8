// Package estate reads the file that describes the lab's VMs and how its stand-ins behave.
package estate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

const (
	maxFile    = 8 << 20
	maxVMs     = 10_000
	maxDisks   = 60
	maxDiskMiB = 16 << 10
	// maxEmptyMiB is for a disk that starts with no data, and maxWriteRate is in MiB a second.
	maxEmptyMiB  = 4 << 20
	maxWriteRate = 1024
)

// The faults that a VM can be given. docs/contributing/lab.md describes each.
const (
	TransferFails       = "transfer-fails"
	TransferFailsOnce   = "transfer-fails-once"
	FirstDiskFails      = "first-disk-fails"
	FirstDiskFailsOnce  = "first-disk-fails-once"
	FirstDiskStallsOnce = "first-disk-stalls-once"
	ExportDisabled      = "export-disabled"
	ExportEndsEarly     = "export-ends-early"
	ExportEmpty         = "export-empty"
	SecondDiskEmpty     = "second-disk-empty"
	TransferStalls      = "transfer-stalls"
	CloneStalls         = "clone-stalls"
	DataVolumeFails     = "datavolume-fails"
	CutoverFailsOnce    = "cutover-fails-once"
	NoDisks             = "no-disks"
	ShutdownIgnored     = "shutdown-ignored"
	ShutdownLate        = "shutdown-late"
	BootFails           = "boot-fails"
	GuestHangs          = "guest-hangs"
	FirstTargetHangs    = "first-target-hangs"
	TrackingLies        = "tracking-lies"
	TrackingResets      = "tracking-resets"
)

var faults = []string{
	TransferFails, TransferFailsOnce, FirstDiskFails, FirstDiskFailsOnce, FirstDiskStallsOnce, ExportDisabled, ExportEndsEarly, TransferStalls, CloneStalls, DataVolumeFails,
	ExportEmpty, SecondDiskEmpty, CutoverFailsOnce, NoDisks, ShutdownIgnored, ShutdownLate, BootFails, GuestHangs, FirstTargetHangs, TrackingLies, TrackingResets,
}

// What has become of a mounted image's file.
const (
	Present = "present"
	Missing = "missing"
)

// How much of a disk holds seeded bytes, if not all of it. The rest is not allocated.
const (
	Half  = "half"
	Empty = "empty"
)

// Estate is a lab. A nil *bool means true, but for FirmwareField.
type Estate struct {
	// Delay is the length of each phase of each stand-in.
	Delay           Duration `yaml:"delay,omitempty"`
	PrecopyInterval Duration `yaml:"precopyInterval,omitempty"`
	FirmwareField   *bool    `yaml:"firmwareField,omitempty"`
	FluxWaitsForVMs bool     `yaml:"fluxWaitsForVMs,omitempty"`
	FluxTimeout     Duration `yaml:"fluxTimeout,omitempty"`
	VDDK            *bool    `yaml:"vddk,omitempty"`
	Forklift        *bool    `yaml:"forklift,omitempty"`
	Password        string   `yaml:"password,omitempty"`
	// Tools gives workers the tools' image. KVM has the node offer this machine's /dev/kvm to their Jobs.
	Tools *bool `yaml:"tools,omitempty"`
	KVM   bool  `yaml:"kvm,omitempty"`
	// NetworkMap and StorageMap are those of source "lab". A nil NetworkMap puts every adapter on the pod network.
	NetworkMap map[string]string `yaml:"networkMap"`
	StorageMap map[string]string `yaml:"storageMap,omitempty"`
	VMs        []VM              `yaml:"vms,omitempty"`
}

// VM is a source VM.
type VM struct {
	Name           string `yaml:"name,omitempty"`
	Folder         string `yaml:"folder,omitempty"`
	Host           string `yaml:"host,omitempty"`
	Datastore      string `yaml:"datastore,omitempty"`
	GuestID        string `yaml:"guestId,omitempty"`
	Firmware       string `yaml:"firmware,omitempty"`
	SecureBoot     bool   `yaml:"secureBoot,omitempty"`
	TPM            bool   `yaml:"tpm,omitempty"`
	Template       bool   `yaml:"template,omitempty"`
	CPUs           int32  `yaml:"cpus,omitempty"`
	CoresPerSocket int32  `yaml:"coresPerSocket,omitempty"`
	MemoryMiB      int64  `yaml:"memoryMiB,omitempty"`
	PoweredOn      *bool  `yaml:"poweredOn,omitempty"`
	Tools          *bool  `yaml:"tools,omitempty"`
	CBT            *bool  `yaml:"cbt,omitempty"`
	Snapshots      int    `yaml:"snapshots,omitempty"`
	// Networks is short for NICs that give only their network.
	Networks []string `yaml:"networks,omitempty"`
	NICs     []NIC    `yaml:"nics,omitempty"`
	Disks    []Disk   `yaml:"disks,omitempty"`
	// SATAController adds an empty one, as vSphere does for a CD drive.
	SATAController bool `yaml:"sataController,omitempty"`
	// ISO and Floppy mount an image, whose file is Present or Missing.
	ISO    string `yaml:"iso,omitempty"`
	Floppy string `yaml:"floppy,omitempty"`
	// SerialFile adds a serial port that writes to a file. Each later power-on asks whether to replace that.
	SerialFile bool `yaml:"serialFile,omitempty"`
	// VSAN puts the disks on vSAN, where an export lease serves only one of them.
	VSAN bool `yaml:"vsan,omitempty"`
	// HostCertificate has vCenter give the host's whole certificate in place of its thumbprint, as vSphere 9 may.
	HostCertificate bool `yaml:"hostCertificate,omitempty"`
	// Boots runs the target under QEMU, and also any target that has this VM's name.
	Boots bool `yaml:"boots,omitempty"`
	// Ports answer HTTP once the guest runs as a target. A guest that boots answers for itself, and these are only watched closely.
	Ports    []uint16 `yaml:"ports,omitempty"`
	CopyTime Duration `yaml:"copyTime,omitempty"`
	Fault    string   `yaml:"fault,omitempty"`
	Writes   Writes   `yaml:"writes,omitempty"`
	// ReadDelay is added to each read request through nbdkit.
	ReadDelay Duration `yaml:"readDelay,omitempty"`
	// LeaseTimeout is how long an export lease lives without a progress call. Zero is five minutes.
	LeaseTimeout Duration `yaml:"leaseTimeout,omitempty"`
	// Autostart puts the VM at the end of the order in which its host starts VMs at boot.
	Autostart bool `yaml:"autostart,omitempty"`
	// Denied lists privileges that the account lacks on the VM. Those named Network.* and Host.* are lacked on its networks and its host.
	Denied []string `yaml:"denied,omitempty"`
}

// Writes is what a running guest does to its disks, all of them together.
type Writes struct {
	MiBPerSecond float64 `yaml:"mibPerSecond,omitempty"`
}

// Disk holds seeded bytes, or a file's.
type Disk struct {
	SizeMiB    int64  `yaml:"sizeMiB,omitempty"`
	File       string `yaml:"file,omitempty"`
	Controller string `yaml:"controller,omitempty"`
	// Fill is Half or Empty. Without it the disk is full.
	Fill string `yaml:"fill,omitempty"`
	// Datastore is the VM's if it is empty.
	Datastore   string `yaml:"datastore,omitempty"`
	Boot        bool   `yaml:"boot,omitempty"`
	Independent bool   `yaml:"independent,omitempty"`
	RDM         bool   `yaml:"rdm,omitempty"`
	MultiWriter bool   `yaml:"multiWriter,omitempty"`
	Native4K    bool   `yaml:"native4k,omitempty"`
}

// Duration is written as "3s", or 0.
type Duration time.Duration

// UnmarshalYAML implements yaml.Unmarshaler.
func (d *Duration) UnmarshalYAML(node *yaml.Node) error {
	value, err := time.ParseDuration(node.Value)
	if err != nil || value < 0 {
		return fmt.Errorf("line %d: %q is not a duration: write it with a unit, as in 3s", node.Line, node.Value)
	}
	*d = Duration(value)
	return nil
}

// MarshalYAML implements yaml.Marshaler.
func (d Duration) MarshalYAML() (any, error) { return time.Duration(d).String(), nil }

// Write prints the estate as YAML.
func (e Estate) Write(out io.Writer) error {
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(e), encoder.Close())
}

// On reads a setting that is on unless it says false.
func On(setting *bool) bool { return setting == nil || *setting }

// Default is the estate of a lab that is given none.
func Default() Estate {
	return Estate{VMs: []VM{
		{Name: "web-01", Folder: "prod/web", Firmware: "efi", CPUs: 4, CoresPerSocket: 2, MemoryMiB: 4096, Disks: []Disk{{SizeMiB: 8}, {SizeMiB: 16}}},
		{Name: "db-01", Folder: "prod/db"},
	}}
}

// Load reads an estate file. Disk files are found relative to it.
func Load(path string) (Estate, error) {
	file, err := os.Open(path)
	if err != nil {
		return Estate{}, fmt.Errorf("read the estate: %w", err)
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && info.Size() > maxFile {
		return Estate{}, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxFile>>20)
	}
	var e Estate
	decoder := yaml.NewDecoder(io.LimitReader(file, maxFile))
	decoder.KnownFields(true)
	if err := decoder.Decode(&e); err != nil && !errors.Is(err, io.EOF) {
		return Estate{}, fmt.Errorf("%s: %w", path, err)
	}
	if more := new(any); !errors.Is(decoder.Decode(more), io.EOF) && *more != nil {
		return Estate{}, fmt.Errorf("%s holds several YAML documents: keep one", path)
	}
	for _, vm := range e.VMs {
		for i, disk := range vm.Disks {
			if disk.File != "" && !filepath.IsAbs(disk.File) {
				vm.Disks[i].File = filepath.Join(filepath.Dir(path), disk.File)
			}
		}
	}
	if e, err = e.Complete(); err != nil {
		return Estate{}, fmt.Errorf("%s: %w", path, err)
	}
	return e, nil
}

// Complete fills in the defaults and checks the result.
func (e Estate) Complete() (Estate, error) {
	if len(e.VMs) > maxVMs {
		return e, fmt.Errorf("it has %d VMs, and the limit is %d", len(e.VMs), maxVMs)
	}
	e.Password, e.PrecopyInterval = cmp.Or(e.Password, "secret"), cmp.Or(e.PrecopyInterval, Duration(10*time.Second))
	if e.NetworkMap == nil {
		e.NetworkMap = map[string]string{"*": "pod"}
	}
	e.VMs = slices.Clone(e.VMs)
	var problems []error
	seen := map[[2]string]bool{}
	for i := range e.VMs {
		vm, err := e.VMs[i].Complete()
		if place := [2]string{vm.Folder, vm.Name}; seen[place] {
			err = errors.New("its folder already has a VM of that name")
		} else {
			seen[place] = true
		}
		if e.VMs[i] = vm; err != nil {
			problems = append(problems, fmt.Errorf("VM %d (%q): %w", i+1, vm.Name, err))
		}
	}
	return e, errors.Join(append(problems, shareVLANs(e.VMs))...)
}

var controllerName = regexp.MustCompile(`^(scsi|sata|nvme)[0-3]$`)

// Complete fills in the defaults and checks the result.
func (vm VM) Complete() (VM, error) {
	vm.Folder, vm.Host, vm.GuestID = strings.Trim(vm.Folder, "/"), cmp.Or(vm.Host, "esx-1"), cmp.Or(vm.GuestID, "ubuntu64Guest")
	vm.Firmware, vm.CoresPerSocket = strings.ToLower(cmp.Or(vm.Firmware, "bios")), cmp.Or(vm.CoresPerSocket, 1)
	vm.CPUs, vm.MemoryMiB = cmp.Or(vm.CPUs, vm.CoresPerSocket), cmp.Or(vm.MemoryMiB, 2048)
	if err := vm.completeNICs(); err != nil {
		return vm, err
	}
	if vm.Disks = slices.Clone(vm.Disks); vm.Disks == nil {
		vm.Disks = []Disk{{}}
	}
	switch {
	case vm.Name == "":
		return vm, errors.New("it needs a name")
	case vm.Firmware != "bios" && vm.Firmware != "efi":
		return vm, fmt.Errorf("firmware is %q: use bios or efi", vm.Firmware)
	case vm.SecureBoot && vm.Firmware != "efi":
		return vm, errors.New("secureBoot needs firmware efi")
	case vm.CPUs < 1 || vm.CoresPerSocket < 1 || vm.CPUs%vm.CoresPerSocket != 0:
		return vm, errors.New("cpus must be a positive multiple of coresPerSocket")
	case vm.MemoryMiB < 1 || vm.Snapshots < 0 || vm.Snapshots > 32 || len(vm.Disks) > maxDisks:
		return vm, fmt.Errorf("it needs a positive memoryMiB, and at most 32 snapshots and %d disks", maxDisks)
	case vm.Fault != "" && !slices.Contains(faults, vm.Fault):
		return vm, fmt.Errorf("fault is %q: use one of %s", vm.Fault, strings.Join(faults, ", "))
	case !slices.Contains([]string{"", Present, Missing}, vm.ISO) || !slices.Contains([]string{"", Present, Missing}, vm.Floppy):
		return vm, fmt.Errorf("iso and floppy are %s or %s", Present, Missing)
	case !(vm.Writes.MiBPerSecond >= 0 && vm.Writes.MiBPerSecond <= maxWriteRate):
		return vm, fmt.Errorf("writes.mibPerSecond must be from 0 to %d", maxWriteRate)
	case vm.Boots && slices.Contains([]string{GuestHangs, FirstTargetHangs}, vm.Fault):
		return vm, fmt.Errorf("fault %s is for a guest that does not boot: remove it, or boots", vm.Fault)
	}
	for i := range vm.Disks {
		if err := vm.Disks[i].complete(); err != nil {
			return vm, fmt.Errorf("disk %d: %w", i+1, err)
		}
	}
	return vm, nil
}

func (d *Disk) complete() error {
	if d.Controller = cmp.Or(d.Controller, "scsi0"); !controllerName.MatchString(d.Controller) {
		return fmt.Errorf("controller is %q: use scsi, sata or nvme and a number up to 3, as in scsi1", d.Controller)
	}
	limit, known := map[string]int64{"": maxDiskMiB, Half: maxDiskMiB, Empty: maxEmptyMiB}[d.Fill]
	if !known || d.Fill != "" && d.File != "" {
		return fmt.Errorf("fill is %q: use %s or %s, and no file", d.Fill, Half, Empty)
	}
	if d.File == "" {
		if d.SizeMiB = cmp.Or(d.SizeMiB, 8); d.SizeMiB < 1 || d.SizeMiB > limit {
			return fmt.Errorf("sizeMiB must be from 1 to %d, or to %d with fill %s", maxDiskMiB, maxEmptyMiB, Empty)
		}
		return nil
	}
	info, err := os.Stat(d.File)
	switch {
	case err != nil:
		return err
	case d.SizeMiB != 0:
		return errors.New("give sizeMiB or file, but not both")
	case !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxDiskMiB<<20:
		return fmt.Errorf("%s must be a file of 1 byte to %d MiB", d.File, maxDiskMiB)
	}
	return nil
}
