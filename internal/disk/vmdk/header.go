// Package vmdk reads VMware's disk images: the stream-optimised form that an
// export sends, the sparse form, and the descriptor that names a disk's extents.
//
// It trusts nothing in an image. A reader returns io.EOF only after the last
// byte of a whole disk, and its memory does not depend on what the image claims.
package vmdk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
)

const (
	sectorSize = 512
	// Magic begins a sparse or stream-optimised image.
	Magic = "KDMV"
	// MaxBytes is a little more than vSphere's largest disk.
	MaxBytes = 64 << 40

	flagCompressed = 1 << 16
	flagMarkers    = 1 << 17
	// directoryAtEnd stands for the grain directory's place in an image whose footer gives it.
	directoryAtEnd = math.MaxUint64
	tableEntries   = 512
	tableSectors   = tableEntries * 4 / sectorSize
	// zeroGrain is the table entry of a grain that is known to be empty.
	zeroGrain = 1

	maxGrainSectors      = 2048
	maxDescriptorSectors = 2048
	maxTables            = 1 << 21
)

// The two ways in which an image can be damaged.
var (
	ErrTruncated = errors.New("the VMDK ends early")
	ErrCorrupt   = errors.New("the VMDK is corrupt")
)

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

// truncated keeps the end of the input from passing for the end of the disk.
func truncated(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrTruncated
	}
	return err
}

// header is the start of an image's first sector. Its sizes and places count sectors.
type header struct {
	Magic                        [4]byte
	Version, Flags               uint32
	Capacity, Grain              uint64
	DescriptorAt, DescriptorSize uint64
	TableEntries                 uint32
	SpareDirectoryAt             uint64
	DirectoryAt, Overhead        uint64
	_                            byte
	LineEnds                     [4]byte
	Compression                  uint16
}

func parseHeader(sector []byte) (header, error) {
	var h header
	if _, err := binary.Decode(sector, binary.LittleEndian, &h); err != nil || string(h.Magic[:]) != Magic {
		return h, corrupt("it does not begin with a VMDK header")
	}
	switch {
	case h.Version < 1 || h.Version > 3:
		return h, corrupt("its version is %d, and 1 to 3 are known", h.Version)
	case h.Flags&1 != 0 && string(h.LineEnds[:]) != "\n \r\n":
		return h, corrupt("its line ends were changed, as by a transfer in text mode")
	case h.Capacity == 0 || h.Capacity > MaxBytes/sectorSize:
		return h, corrupt("it claims %d sectors, and a disk has from one sector to %d TiB", h.Capacity, MaxBytes>>40)
	case h.Grain < 8 || h.Grain > maxGrainSectors || bits.OnesCount64(h.Grain) != 1:
		return h, corrupt("its grains are %d sectors long", h.Grain)
	case h.TableEntries != tableEntries:
		return h, corrupt("its grain tables have %d entries", h.TableEntries)
	case h.tables() > maxTables:
		return h, corrupt("it has %d grain tables, and the limit is %d", h.tables(), maxTables)
	case h.DescriptorSize > maxDescriptorSectors || h.DescriptorAt > math.MaxUint32 || h.Overhead > math.MaxUint32:
		return h, corrupt("its descriptor or its grains are out of reach")
	case h.DirectoryAt != directoryAtEnd && h.DirectoryAt > math.MaxUint32:
		return h, corrupt("its grain directory is out of reach")
	case h.compressed() && (h.Compression != 1 || h.Flags&flagMarkers == 0):
		return h, corrupt("it is compressed in an unknown way")
	}
	return h, nil
}

func (h header) compressed() bool  { return h.Flags&flagCompressed != 0 }
func (h header) bytes() int64      { return int64(h.Capacity) * sectorSize }
func (h header) grainBytes() int64 { return int64(h.Grain) * sectorSize }
func (h header) grains() uint64    { return (h.Capacity + h.Grain - 1) / h.Grain }
func (h header) tables() uint64    { return (h.grains() + tableEntries - 1) / tableEntries }

// maxPacked is more than deflate makes of a grain that it cannot shrink.
func (h header) maxPacked() uint32 { return uint32(2 * h.grainBytes()) }

// sameDisk reports whether a footer repeats the header.
func (h header) sameDisk(footer header) bool {
	return footer.Capacity == h.Capacity && footer.Grain == h.Grain && footer.compressed() == h.compressed() && footer.DirectoryAt != directoryAtEnd
}

// checkEmbedded refuses a snapshot's delta, whose empty grains are not zeros.
func checkEmbedded(descriptor []byte) error {
	text, _, _ := bytes.Cut(descriptor, []byte{0})
	return checkStandalone(string(text))
}
