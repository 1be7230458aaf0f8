// Package rehearsal holds the rules of a rehearsal: how its copies are wired, and what a result is good for.
// Records store its types, so their JSON names are part of the record format.
package rehearsal

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/hardware"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// Basis is what a rehearsal was of: the source's hardware, and those of the import's settings that bear on whether the guest works.
type Basis struct {
	CPUs      int              `json:"cpus"`
	MemoryMiB int64            `json:"memoryMiB"`
	Firmware  machine.Firmware `json:"firmware"`
	TPM       bool             `json:"tpm,omitempty"`
	Disks     []string         `json:"disks"`
	Adapters  []string         `json:"adapters,omitempty"`
	// Places has each adapter's place among the target's.
	Places       []int       `json:"places,omitempty"`
	Adapt        string      `json:"adapt,omitempty"`
	DiskBus      string      `json:"diskBus,omitempty"`
	Profile      string      `json:"profile,omitempty"`
	InstanceType string      `json:"instanceType,omitempty"`
	Checks       []api.Check `json:"checks,omitempty"`
}

// BasisOf leaves out where the VM and its files are, which changes without the guest noticing.
func BasisOf(vm machine.VM, in api.ImportInput, adapt string, spec hardware.Spec) Basis {
	b := Basis{
		CPUs: vm.CPUs, MemoryMiB: vm.MemoryMiB, Firmware: vm.Firmware, TPM: vm.TPM,
		Adapt: adapt, DiskBus: in.DiskBus, Profile: spec.Profile, InstanceType: spec.InstanceType, Checks: in.ChecksOrDefault(),
	}
	for _, disk := range vm.Disks {
		b.Disks = append(b.Disks, fmt.Sprintf("%s %d %s", disk.Slot(), disk.Bytes, disk.UUID))
	}
	for _, nic := range vm.NICs {
		b.Adapters = append(b.Adapters, nic.MAC+" "+nic.NetworkID)
	}
	for _, adapter := range spec.Adapters {
		b.Places = append(b.Places, spec.Place(adapter))
	}
	return b
}

// Changes names what is different now. A check that has been dropped is no change.
func (b Basis) Changes(now Basis) (changed []string) {
	note := func(what string, differs bool) {
		if differs {
			changed = append(changed, what)
		}
	}
	rewired := !slices.Equal(b.Adapters, now.Adapters)
	note("CPUs", b.CPUs != now.CPUs)
	note("memory", b.MemoryMiB != now.MemoryMiB)
	note("firmware", b.Firmware != now.Firmware || b.TPM != now.TPM)
	note("disks", !slices.Equal(b.Disks, now.Disks))
	note("adapters", rewired)
	note("network map", !rewired && !slices.Equal(b.Places, now.Places))
	note("adapt", b.Adapt != now.Adapt)
	note("disk bus", b.DiskBus != now.DiskBus)
	note("instance profile", b.Profile != now.Profile)
	note("instance type", b.InstanceType != now.InstanceType)
	note("checks", slices.ContainsFunc(now.Checks, func(check api.Check) bool { return !slices.Contains(b.Checks, check) }))
	return changed
}

// Require refuses a cutover unless last, which may be nil, is a pass that still holds. A maxAge of zero requires nothing.
func Require(last *api.LastRehearsal, maxAge api.Duration, now time.Time) *api.Error {
	var lack string
	switch {
	case maxAge.Value() == 0:
		return nil
	case last == nil:
		lack = "the VM has had none"
	case !last.Passed:
		lack = "the VM failed its last one, at " + api.FormatTime(last.At)
	case last.Unverified:
		lack = "the VM's last one had no check, so it does not show that the guest boots"
	case len(last.Changed) > 0:
		lack = "these have changed since the VM's last one: " + strings.Join(last.Changed, ", ")
	case now.Sub(last.At) > maxAge.Value():
		lack = "the VM's last one was at " + api.FormatTime(last.At)
	default:
		return nil
	}
	return api.Errorf(api.CodeRehearsalNeeded, "The cutover needs a passed rehearsal that is at most %s old, and %s. Run `vmferry rehearse` with the import's options, or with the wave's file.", maxAge, lack)
}
