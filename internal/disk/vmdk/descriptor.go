package vmdk

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// maxExtents allows the largest disk in pieces of 2 GiB.
const maxExtents = MaxBytes >> 31

// Extent is a part of a disk, held by one file.
type Extent struct {
	// File is as the descriptor spells it, and empty for a part that is all zeros.
	File string
	// Sparse is true when the file is an image of its own, and false when it holds raw bytes from Offset on.
	Sparse        bool
	Offset, Bytes int64
}

var (
	extentStart = regexp.MustCompile(`(?im)^\s*(RW|RDONLY|NOACCESS)\s+-?\d`)
	extentLine  = regexp.MustCompile(`(?i)^(?:RW|RDONLY)\s+(\d+)\s+(\w+)(?:\s+"([^"]+)"(?:\s+(\d+))?)?\s*(?:#.*)?$`)
	parentLine  = regexp.MustCompile(`(?im)^\s*parentCID[ \t]*=[ \t]*"?([0-9a-f]+)`)
	keysLine    = regexp.MustCompile(`(?im)^\s*encryption(Keys|\.keySafe)\s*=`)
	sectorLine  = regexp.MustCompile(`(?im)^\s*ddb\.logicalSectorSize\s*=\s*"?(\d+)`)
	telltale    = regexp.MustCompile(`(?im)^\s*(#\s*Disk DescriptorFile|createType\s*=)`)
)

// IsDescriptor reports whether text is meant as a descriptor.
func IsDescriptor(text string) bool {
	return telltale.MatchString(text) || extentStart.MatchString(text)
}

func checkStandalone(descriptor string) error {
	if parent := parentLine.FindStringSubmatch(descriptor); parent != nil && !strings.EqualFold(parent[1], "ffffffff") {
		return errors.New("it holds only the changes since a snapshot: delete the VM's snapshots or clone the disk, and take the result")
	}
	if size := sectorLine.FindStringSubmatch(descriptor); size != nil && size[1] != "512" {
		return fmt.Errorf("it has sectors of %.10s bytes, and the target's have 512, where the guest would not find its partitions: move its data to a disk with 512-byte sectors", size[1])
	}
	if keysLine.MatchString(descriptor) {
		return errors.New("it is encrypted: decrypt the VM, and take its disk again")
	}
	return nil
}

// ParseDescriptor returns a disk's extents in order. govmomi's parser is not
// used because it passes over a line that it cannot read, which would shorten the disk.
func ParseDescriptor(text string) ([]Extent, error) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", "").Replace(text)
	if err := checkStandalone(text); err != nil {
		return nil, err
	}
	var extents []Extent
	var total int64
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' || strings.Contains(line, "=") && !extentStart.MatchString(line) {
			continue
		}
		extent, err := parseExtent(line)
		if err != nil {
			return nil, fmt.Errorf("line %d (%.80q) %w", i+1, line, err)
		}
		if extents, total = append(extents, extent), total+extent.Bytes; len(extents) > maxExtents || total > MaxBytes {
			return nil, fmt.Errorf("it is past the limit of %d extents or %d TiB", maxExtents, MaxBytes>>40)
		}
	}
	if extents == nil {
		return nil, errors.New(`it names no extent: it needs a line such as RW 2097152 VMFS "disk-flat.vmdk"`)
	}
	return extents, nil
}

func parseExtent(line string) (Extent, error) {
	parts := extentLine.FindStringSubmatch(line)
	if parts == nil {
		return Extent{}, errors.New(`is neither a setting nor an extent such as RW 2097152 VMFS "disk-flat.vmdk"`)
	}
	sectors, sizeErr := strconv.ParseInt(parts[1], 10, 64)
	offset, offsetErr := strconv.ParseInt("0"+parts[4], 10, 64)
	if sizeErr != nil || offsetErr != nil || sectors == 0 || max(sectors, offset) > MaxBytes/sectorSize {
		return Extent{}, fmt.Errorf("has a size or an offset that is not from one sector to %d TiB", MaxBytes>>40)
	}
	extent := Extent{File: parts[3], Offset: offset * sectorSize, Bytes: sectors * sectorSize}
	switch kind := strings.ToUpper(parts[2]); {
	case kind == "ZERO":
		return Extent{Bytes: extent.Bytes}, nil
	case kind != "FLAT" && kind != "VMFS" && kind != "SPARSE":
		return Extent{}, fmt.Errorf("has the type %s, which is a snapshot or a device: clone the disk to a flat one with vmkfstools -i", kind)
	case extent.File == "":
		return Extent{}, errors.New("names no file")
	default:
		extent.Sparse = kind == "SPARSE"
		return extent, nil
	}
}
