package vmdk

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

// Wrap writes a raw disk as a sparse image that has every grain, in order.
func Wrap(to io.Writer, raw io.Reader, size int64) error {
	h := header{
		Magic: [4]byte([]byte(Magic)), Version: 1, Capacity: uint64(size+sectorSize-1) / sectorSize, Grain: 128,
		DescriptorAt: 1, DescriptorSize: 20, TableEntries: tableEntries, DirectoryAt: 21,
	}
	tablesAt := h.DirectoryAt + (4*h.tables()+sectorSize-1)/sectorSize
	if h.Overhead = tablesAt + h.tables()*tableSectors; h.Overhead+h.grains()*h.Grain > math.MaxUint32 {
		return errors.New("it is too large to be wrapped in a VMDK: convert it with qemu-img convert -O qcow2")
	}
	front := make([]byte, h.DirectoryAt*sectorSize)
	if _, err := binary.Encode(front, binary.LittleEndian, h); err != nil {
		return err
	}
	copy(front[sectorSize:], fmt.Sprintf("# Disk DescriptorFile\nversion=1\nCID=fffffffe\nparentCID=ffffffff\ncreateType=\"monolithicSparse\"\nRW %d SPARSE \"disk.vmdk\"\n", h.Capacity))

	// The writer keeps its first error for Flush.
	out := bufio.NewWriterSize(to, 64<<10)
	_, _ = out.Write(front)
	list := func(sectors, count, first, step uint64) {
		for i := range sectors * sectorSize / 4 {
			var entry uint64
			if i < count {
				entry = first + i*step
			}
			_, _ = out.Write(binary.LittleEndian.AppendUint32(out.AvailableBuffer(), uint32(entry)))
		}
	}
	list(tablesAt-h.DirectoryAt, h.tables(), tablesAt, tableSectors)
	list(h.Overhead-tablesAt, h.grains(), h.Overhead, h.Grain)
	if _, err := io.CopyN(out, raw, size); err != nil {
		return truncated(err)
	}
	_, _ = out.Write(make([]byte, int64(h.grains())*h.grainBytes()-size))
	return out.Flush()
}
