package machine

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/vmferry/vmferry/api"
)

// Slot is where the disk is attached, as in scsi0:1.
func (d Disk) Slot() string { return fmt.Sprintf("%s%d:%d", d.Bus, d.Controller, d.Unit) }

// Title names the disk in each way in which an operator can.
func (d Disk) Title() string { return fmt.Sprintf("%q (%s, %s)", d.Label, d.Slot(), d.BaseFile()) }

// isCalled takes a label, a slot or a file, in any case. A file may be that of a snapshot.
func (d Disk) isCalled(name string) bool {
	plain := func(text string) string {
		return strings.ToLower(norm.NFC.String(strings.Join(strings.Fields(text), " ")))
	}
	return slices.Contains([]string{plain(d.Label), d.Slot(), plain(d.BaseFile())}, plain(Disk{File: strings.TrimSpace(name)}.BaseFile()))
}

// LeavingOut moves the disks that an operator has named from Disks to LeftOut. Each name must mean one disk, and not the boot disk.
func (vm VM) LeavingOut(names []string) (VM, error) {
	// A VM with no disks to be seen is refused for that.
	if len(vm.Disks) == 0 {
		return vm, nil
	}
	for _, name := range names {
		found := slices.DeleteFunc(slices.Clone(vm.Disks), func(d Disk) bool { return !d.isCalled(name) })
		switch {
		case len(found) != 1:
			var titles []string
			for _, disk := range vm.Disks {
				titles = append(titles, disk.Title())
			}
			return vm, api.Errorf(api.CodeDiskNotFound, "%.200q is not the label, slot or file of exactly one disk, so it cannot be left out. The VM has %s.", name, strings.Join(titles, ", "))
		case vm.Disks[0].isCalled(name):
			return vm, api.Errorf(api.CodeDiskUnsupported, "Disk %s cannot be left out, because the target boots from it. If the VM boots from another, set its boot order in vSphere.", found[0].Title())
		}
	}
	return vm.without(func(d Disk) bool { return slices.ContainsFunc(names, d.isCalled) }), nil
}

// StillLeavingOut leaves out the very disks that were left out before. vSphere gives labels and slots out again,
// so a disk that has taken the place of one of them is copied.
func (vm VM) StillLeavingOut(before []Disk) VM {
	return vm.without(func(d Disk) bool {
		// A clone on another datastore can pass for a disk that was moved, but it is in another slot.
		return slices.ContainsFunc(before, func(was Disk) bool { return d.Is(was) && (d.Key == was.Key || d.BaseFile() == was.BaseFile()) })
	})
}

func (vm VM) without(leftOut func(Disk) bool) VM {
	all := vm.Disks
	vm.Disks, vm.LeftOut = nil, nil
	for i, disk := range all {
		if i > 0 && leftOut(disk) {
			vm.LeftOut = append(vm.LeftOut, disk)
		} else {
			vm.Disks = append(vm.Disks, disk)
		}
	}
	return vm
}

// DisksInSnapshots returns those whose changes a snapshot of the VM gathers, whether or not they are copied.
func (vm VM) DisksInSnapshots() []Disk {
	return slices.DeleteFunc(slices.Concat(vm.Disks, vm.LeftOut), func(d Disk) bool { return d.Independent })
}
