package linux

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/vmferry/vmferry/internal/guest"
	"github.com/vmferry/vmferry/internal/guest/volume"
)

// The names of disks and partitions that depend on the hardware.
var (
	letteredName = regexp.MustCompile(`^/dev/(sd|hd|vd|xvd)([a-z]{1,2})(\d*)$`)
	nvmeName     = regexp.MustCompile(`^/dev/nvme(\d+)n(\d+)(?:p(\d+))?$`)
	hardwareLink = regexp.MustCompile(`^/dev/disk/(?:by-path/|by-id/(?:scsi|ata|wwn|nvme|virtio|edd)-)\S+?(?:-part(\d+))?$`)
	scsiPath     = regexp.MustCompile(`^/dev/disk/by-path/(?:pci-0000:([0-9a-f:.]+)|.*)-scsi-\d+:\d+:(\d+):\d+`)
	// vmwareID is a disk's UUID in vSphere, which is its WWN and its serial number in the guest.
	vmwareID = regexp.MustCompile(`6000c29[0-9a-f]{25}`)
)

func isHardwareName(name string) bool {
	iSCSI := strings.HasPrefix(name, "/dev/disk/by-path/ip-")
	return letteredName.MatchString(name) || nvmeName.MatchString(name) || hardwareLink.MatchString(name) && !iSCSI
}

// devices tells which volume the source knew by a name such as /dev/sdb1.
type devices struct {
	// disks has those that were copied, and after them those that were left out.
	disks   []guest.Disk
	copied  int
	volumes []volume.Volume
	// known has the names whose volumes are certain, as that of the root is.
	known map[string]volume.Volume
	// fstab tells what type of file system a name leads to, and which volumes go by other names.
	fstab []fstabEntry
	// orders are those in which the source may have found its disks, the likeliest first. See findOrders.
	orders [][]int
	// lastMounted is volume.Set.LastMounted. Its answers are kept in mountPoints, since mounting a volume changes them.
	lastMounted func(volume.Volume) string
	mountPoints map[volume.Volume]string
}

// find returns the volume of any name.
func (d *devices) find(name string) (volume.Volume, bool) {
	if v, ok := d.known[name]; ok {
		return v, true
	}
	if !isHardwareName(name) {
		return byStableName(d.volumes, name)
	}
	if found := d.candidates(name); len(found) == 1 {
		return found[0], true
	}
	return volume.Volume{}, false
}

// candidates returns the volume that a hardware name most likely meant, or several if nothing speaks for one of them.
func (d *devices) candidates(name string) []volume.Volume {
	disk, partition := d.place(name)
	if disk >= d.copied {
		return nil
	}
	expected, ok := d.at(disk, partition)
	ok = ok && d.fits(name, expected)
	others := slices.DeleteFunc(slices.Clone(d.volumes), func(v volume.Volume) bool {
		return v.Disk == volume.NoDisk || v.Partition != partition || !d.fits(name, v) || d.hasOtherName(v, name)
	})
	required := d.isRequired(name)
	switch {
	// Only a letter can mean another disk than expected. With no other to mean, fstab has the volume twice.
	case ok && (!letteredName.MatchString(name) || !d.isTaken(expected, name) || len(others) == 0):
		return []volume.Volume{expected}
	// The disks were in another order than expected, or the name does not tell the disk.
	// That is no reason to mount a volume for an entry that may have been left over from a disk that is gone.
	case !required && (disk != volume.NoDisk || !hardwareLink.MatchString(name) || d.isOfAnotherDisk(name)):
		return nil
	case len(others) > 1:
		if mounted := slices.DeleteFunc(slices.Clone(others), func(v volume.Volume) bool { return !d.wasMountedAs(v, name) }); len(mounted) > 0 {
			return mounted
		}
	}
	return others
}

func (d *devices) at(disk, partition int) (volume.Volume, bool) {
	for _, v := range d.volumes {
		if disk != volume.NoDisk && v.Disk == disk && v.Partition == partition {
			return v, true
		}
	}
	return volume.Volume{}, false
}

// wasMountedAs reports whether a volume says that it was last mounted where fstab mounts a name.
func (d *devices) wasMountedAs(v volume.Volume, name string) bool {
	at, asked := d.mountPoints[v]
	if !asked && family(v.Type) == "ext" {
		at = d.lastMounted(v)
		d.mountPoints[v] = at
	}
	return slices.ContainsFunc(d.fstab, func(e fstabEntry) bool { return e.device == name && e.at == at })
}

// fits reports whether a volume holds what fstab expects of a name.
func (d *devices) fits(name string, v volume.Volume) bool {
	for _, entry := range d.fstab {
		if entry.device == name && entry.fsType != "auto" && entry.fsType != "" {
			return family(entry.fsType) == family(v.Type)
		}
	}
	return true
}

func family(fsType string) string {
	for _, prefix := range []string{"ext", volume.NTFS} {
		if strings.HasPrefix(fsType, prefix) {
			return prefix
		}
	}
	return fsType
}

func (d *devices) isRequired(name string) bool {
	return slices.ContainsFunc(d.fstab, func(e fstabEntry) bool { return e.device == name && e.required() })
}

// isTaken reports whether fstab has a name, and also another entry that is sure to stand for a volume.
// That says nothing of Btrfs, which is mounted once for each subvolume.
func (d *devices) isTaken(v volume.Volume, name string) bool {
	listed := slices.ContainsFunc(d.fstab, func(e fstabEntry) bool { return e.device == name })
	return listed && v.Type != volume.Btrfs && slices.ContainsFunc(d.fstab, func(e fstabEntry) bool {
		return e.device != name && !slices.Contains(e.options, "noauto") && !d.dependsOnOrder(e.device) && d.standsFor(e, v)
	})
}

// hasOtherName reports whether another entry of fstab is likely to stand for a volume.
func (d *devices) hasOtherName(v volume.Volume, name string) bool {
	return slices.ContainsFunc(d.fstab, func(e fstabEntry) bool { return e.device != name && d.standsFor(e, v) })
}

func (d *devices) standsFor(e fstabEntry, v volume.Volume) bool {
	if known, ok := d.known[e.device]; ok {
		return known == v
	}
	if !isHardwareName(e.device) {
		named, ok := byStableName(d.volumes, e.device)
		return ok && named == v
	}
	disk, partition := d.place(e.device)
	return disk == v.Disk && partition == v.Partition && d.fits(e.device, v)
}

// dependsOnOrder is true of a name whose volume is known only from the order of the disks.
func (d *devices) dependsOnOrder(name string) bool {
	_, certain := d.known[name]
	return !certain && letteredName.MatchString(name)
}

func number(digits string) int {
	n, _ := strconv.Atoi(digits) // A name with no digits means a whole disk, which is partition 0.
	return n
}

// place returns the disk that a name most likely meant, or volume.NoDisk, and the partition.
func (d *devices) place(name string) (disk, partition int) {
	if letteredName.MatchString(name) {
		return lettered(name, d.orders[0])
	}
	if m := nvmeName.FindStringSubmatch(name); m != nil {
		return d.onlyDisk(func(disk guest.Disk) bool {
			return disk.Bus == "nvme" && d.nvmeNumber(disk) == number(m[1]) && int(disk.Unit) == number(m[2])-1
		}), number(m[3])
	}
	if m := hardwareLink.FindStringSubmatch(name); m != nil {
		partition = number(m[1])
	}
	if id := vmwareID.FindString(strings.ToLower(name)); id != "" {
		return d.onlyDisk(func(disk guest.Disk) bool { return idOf(disk) == id }), partition
	}
	if m := scsiPath.FindStringSubmatch(name); m != nil {
		atUnit := func(disk guest.Disk) bool { return disk.Bus == "scsi" && int(disk.Unit) == number(m[2]) }
		if disk = d.onlyDisk(atUnit); disk == volume.NoDisk && m[1] != "" {
			disk = d.onlyDisk(func(disk guest.Disk) bool { return atUnit(disk) && guest.PCIAddress(disk.PCISlot) == m[1] })
		}
		return disk, partition
	}
	return volume.NoDisk, partition
}

func idOf(disk guest.Disk) string {
	return strings.ToLower(strings.NewReplacer("-", "", " ", "").Replace(disk.UUID))
}

// isOfAnotherDisk reports whether a name has an ID that none of the source's disks can have.
func (d *devices) isOfAnotherDisk(name string) bool {
	id := vmwareID.FindString(strings.ToLower(name))
	return id != "" && len(d.disksWhere(func(disk guest.Disk) bool { return disk.UUID == "" || idOf(disk) == id })) == 0
}

func (d *devices) onlyDisk(wanted func(guest.Disk) bool) int {
	if found := d.disksWhere(wanted); len(found) == 1 {
		return found[0]
	}
	return volume.NoDisk
}

func (d *devices) disksWhere(wanted func(guest.Disk) bool) (found []int) {
	for i, disk := range d.disks {
		if wanted(disk) {
			found = append(found, i)
		}
	}
	return found
}

// meanings returns the volumes that a name such as /dev/sdb1 could have meant. If there are several, any choice is a guess.
func (d *devices) meanings(name string) []volume.Volume {
	if !d.dependsOnOrder(name) {
		return nil
	}
	all := d.candidates(name)
	for _, order := range d.orders[1:] {
		if v, ok := d.at(lettered(name, order)); ok && d.fits(name, v) && !d.isTaken(v, name) && !slices.Contains(all, v) {
			all = append(all, v)
		}
	}
	return all
}

func (d *devices) isGuess(name string) bool { return len(d.meanings(name)) > 1 }

var plainID = regexp.MustCompile(`^[0-9A-Za-z-]+$`)

// stableName returns UUID=… or PARTUUID=… for a volume. It returns nothing if the volume shares both with a clone, or has neither.
// The UUID is not used for a volume that is formatted anew at each boot.
func (d *devices) stableName(v volume.Volume, reformatted bool) string {
	unique := func(id func(volume.Volume) string) bool {
		return plainID.MatchString(id(v)) && !slices.ContainsFunc(d.volumes, func(other volume.Volume) bool { return other != v && id(other) == id(v) })
	}
	switch {
	case !reformatted && unique(func(v volume.Volume) string { return v.UUID }):
		return "UUID=" + v.UUID
	case unique(func(v volume.Volume) string { return v.PartUUID }):
		return "PARTUUID=" + v.PartUUID
	}
	return ""
}
