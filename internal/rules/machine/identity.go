package machine

import (
	"regexp"
	"slices"
)

var snapshotSuffix = regexp.MustCompile(`-\d{6}\.vmdk$`)

// BaseFile is the disk's file without the number that a snapshot adds to it.
func (d Disk) BaseFile() string { return snapshotSuffix.ReplaceAllString(d.File, ".vmdk") }

// Is reports whether two readings are of one disk, whatever its slot and size. In doubt they are not.
// vSphere's diskObjectId is of no use here: it is made of the slot, and changes by itself.
func (d Disk) Is(other Disk) bool {
	switch {
	case d.UUID != "" && other.UUID != "" && d.UUID != other.UUID:
		return false
	case d.BaseFile() == other.BaseFile():
		return true
	case d.UUID == "" || other.UUID == "":
		return false
	case d.ContentID != "" && other.ContentID != "":
		// One UUID in two files is a storage move or a clone, and a clone that holds the same bytes is as good.
		return d.ContentID == other.ContentID
	}
	// A storage move always changes the datastore.
	return d.Datastore != other.Datastore
}

// SameDisks reports whether a copy of a's disks is a whole copy of b's.
func SameDisks(a, b VM) bool {
	return slices.EqualFunc(a.Disks, b.Disks, func(x, y Disk) bool { return x.Key == y.Key && x.Bytes == y.Bytes && x.Is(y) })
}

// Swapped returns the disks that have taken the slot of another, each by that one's index in the earlier reading.
func Swapped(earlier, now VM) (swapped map[int]Disk) {
	for i, was := range earlier.Disks {
		at := slices.IndexFunc(now.Disks, func(d Disk) bool { return d.Key == was.Key })
		if at < 0 || now.Disks[at].Is(was) {
			continue
		}
		if swapped == nil {
			swapped = map[int]Disk{}
		}
		swapped[i] = now.Disks[at]
	}
	return swapped
}
