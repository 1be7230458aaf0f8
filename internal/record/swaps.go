package record

import (
	"fmt"
	"slices"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// NoteSwaps takes over each disk that has replaced one of the record's, and so outdates any transfer that was prepared before.
func (r *Record) NoteSwaps(now machine.VM) {
	swapped := machine.Swapped(r.VM, now)
	r.VM.Disks = slices.Clone(r.VM.Disks)
	for i, was := range r.VM.Disks {
		if disk, ok := swapped[i]; ok {
			r.Log("disk replaced", api.Decision{Reason: was.File + " is now " + disk.File})
			r.VM.Disks[i] = disk
			r.Transfer.Swaps++
		}
	}
}

// CopyKey is the VM's own until a disk is swapped. So the key in the history of an import that an earlier release began still fits.
func (r *Record) CopyKey(vm machine.VM) string {
	if r.Transfer.Swaps == 0 {
		return vm.CopyKey()
	}
	return fmt.Sprintf("%s swaps:%d", vm.CopyKey(), r.Transfer.Swaps)
}
