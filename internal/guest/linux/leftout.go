package linux

import (
	"regexp"
	"slices"

	"github.com/vmferry/vmferry/internal/guest"
	"github.com/vmferry/vmferry/internal/guest/volume"
)

// namesAVolume matches what can be on a disk, and so not tmpfs, a network's share or a bind mount.
var namesAVolume = regexp.MustCompile(`^(/dev/|(PART)?(UUID|LABEL)=)`)

const leftOutMark = "# vmferry: its disk was left out: "

// withoutLeftOutDisk changes a line of fstab so that the guest boots without the disks that were left out, and mounts no other in their place.
func (r *renaming) withoutLeftOutDisk(entry fstabEntry, line string) (changed string, handled bool) {
	d := r.devices
	if d.copied == len(d.disks) || entry.at == "/" || !namesAVolume.MatchString(entry.device) {
		return line, false
	}
	if slices.Contains(systemFolders, entry.at) && entry.required() {
		if _, maybe := d.wasLeftOut(entry.device); maybe || !isHardwareName(entry.device) && d.isMissing(entry.device) {
			r.refusal = guest.Refuse("The guest cannot boot without %s, and that is on %s, which seems to be on a disk that is left out. Import it with that disk.", entry.at, entry.device)
		}
		return line, false
	}
	if isHardwareName(entry.device) {
		return r.withoutLeftOutName(entry.device, line)
	}
	if _, found := d.find(entry.device); found || entry.optional() || entry.fsType == "" {
		return line, false
	}
	r.did("%s got nofail, as %s was not found on the disks that were copied", entry.at, entry.device)
	return withNofail(entry, line), true
}

// withoutLeftOutName comments out a line that has a left-out disk's hardware name. On the target that may be the name of another disk.
func (r *renaming) withoutLeftOutName(name, line string) (changed string, handled bool) {
	switch surely, maybe := r.devices.wasLeftOut(name); {
	case surely:
		r.did("the line of %s is commented out, as its disk is left out", name)
		return leftOutMark + line, true
	case maybe:
		r.refuse("%s has %s, which may be on a disk that is left out or on another: nothing shows in which order Linux found the disks", r.path, name)
		return line, true
	}
	return line, false
}

// isMissing is true of a stable name that no volume has, if none is encrypted or in an array and so could hide it.
func (d *devices) isMissing(name string) bool {
	_, found := d.find(name)
	return !found && !slices.ContainsFunc(d.volumes, func(v volume.Volume) bool { return v.Type == volume.LUKS || v.Type == volume.RAID })
}

// wasLeftOut tells whether a hardware name meant a disk that was left out: in every order in which Linux may have found the disks, or in some.
func (d *devices) wasLeftOut(name string) (surely, maybe bool) {
	if !d.dependsOnOrder(name) {
		disk, _ := d.place(name)
		return disk >= d.copied, disk >= d.copied
	}
	surely = true
	for _, order := range d.orders {
		disk, _ := lettered(name, order)
		surely, maybe = surely && disk >= d.copied, maybe || disk >= d.copied
	}
	return surely, maybe
}

// followsLeftOut is true of a name such as /dev/sdc1 whose letter may change, because a disk that is left out came before its own.
func (d *devices) followsLeftOut(name string) bool {
	return slices.ContainsFunc(d.orders, func(order []int) bool {
		disk, _ := lettered(name, order)
		before := order[:max(0, slices.Index(order, disk))]
		return slices.ContainsFunc(before, func(other int) bool { return other >= d.copied })
	})
}
