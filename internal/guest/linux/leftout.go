package linux

import (
	"regexp"
	"slices"
	"strings"
)

// namesAVolume matches what can be on a disk, and so not tmpfs, a network's share or a bind mount.
var namesAVolume = regexp.MustCompile(`^(/dev/|(PART)?(UUID|LABEL)=)`)

// withoutLeftOutDisk changes a line of fstab so that the guest boots without the disks that were left out, and mounts no other in their place.
func (r *renaming) withoutLeftOutDisk(entry fstabEntry, line string) (changed string, handled bool) {
	d := r.devices
	if d.copied == len(d.disks) || entry.at == "/" || slices.Contains(systemFolders, entry.at) || !namesAVolume.MatchString(entry.device) {
		return line, false
	}
	if !isHardwareName(entry.device) {
		if _, found := d.find(entry.device); found || entry.optional() || entry.fsType == "" {
			return line, false
		}
		r.did("%s got nofail, as %s was not found on the disks that were copied", entry.at, entry.device)
		return replaceField(line, 3, strings.TrimPrefix(strings.Join(entry.options, ",")+",nofail", ",")), true
	}
	switch surely, maybe := d.wasLeftOut(entry.device); {
	case surely:
		// On the target the name may be that of another disk.
		r.did("%s is no longer mounted, as %s was on a disk that is left out", entry.at, entry.device)
		return "# vmferry: its disk was left out: " + line, true
	case maybe:
		r.refuse("%s has %s, which may be on a disk that is left out or on another: nothing shows in which order Linux found the disks", r.path, entry.device)
		return line, true
	}
	return line, false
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
