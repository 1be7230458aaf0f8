package vcenter

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// The layout of a stream-optimised VMDK, from VMware's Virtual Disk Format 5.0.
const (
	sector        = 512
	grainSectors  = 128
	grainsInTable = 512
	// overhead is the sectors of the header and the descriptor.
	overhead = 128
	// progressEvery is how many sectors lie between the progress markers in empty space. VMware's writer goes by the clock.
	progressEvery = 8192
)

type vmdkWriter struct {
	out *bufio.Writer
	// at is the next sector.
	at uint32
}

// put writes parts, and pads them to a whole sector. Flush reports any error.
func (w *vmdkWriter) put(parts ...any) {
	length := 0
	for _, part := range parts {
		_ = binary.Write(w.out, binary.LittleEndian, part)
		length += binary.Size(part)
	}
	_, _ = w.out.Write(make([]byte, -length&(sector-1)))
	w.at += uint32((length + sector - 1) / sector)
}

func (w *vmdkWriter) header(capacity, directory uint64) {
	const newlineTest, compressed, markers = 1, 1 << 16, 1 << 17
	w.put([]byte("KDMV"), uint32(3), uint32(newlineTest|compressed|markers), capacity, uint64(grainSectors), uint64(1), uint64(overhead-1),
		uint32(grainsInTable), uint64(0), directory, uint64(overhead), []byte("\x00\n \r\n"), uint16(1))
}

// metadata writes a marker and the entries that it announces, and returns where those begin.
func (w *vmdkWriter) metadata(kind uint32, entries []uint32) uint32 {
	w.put(uint64((4*len(entries)+sector-1)/sector), uint32(0), kind)
	at := w.at
	w.put(entries)
	return at
}

// WriteVMDK sends a disk as an ESXi host does: grains that are not empty, progress markers between them, each table
// after its grains, and then the directory, a footer and an end marker. pace may be nil.
func WriteVMDK(to io.Writer, disk io.Reader, size int64, pace func(read int64) error) error {
	w, capacity := &vmdkWriter{out: bufio.NewWriter(to)}, uint64((size+sector-1)/sector)
	w.header(capacity, 1<<64-1)
	descriptor := make([]byte, (overhead-1)*sector)
	copy(descriptor, fmt.Sprintf("# Disk DescriptorFile\nversion=1\nCID=7e5b80a7\nparentCID=ffffffff\ncreateType=\"streamOptimized\"\n\nRDONLY %d SPARSE \"generated-stream.vmdk\"\n", capacity))
	w.put(descriptor)

	var directory []uint32
	var packed bytes.Buffer
	deflate, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed) // the level is valid
	grain, empty := make([]byte, grainSectors*sector), make([]byte, grainSectors*sector)
	for first := uint64(0); first < capacity; {
		table, used := make([]uint32, grainsInTable), false
		for i := 0; i < len(table) && first < capacity; i, first = i+1, first+grainSectors {
			clear(grain)
			if _, err := io.ReadFull(disk, grain[:min(int64(len(grain)), size-int64(first)*sector)]); err != nil {
				return err
			}
			if !bytes.Equal(grain, empty) {
				packed.Reset()
				deflate.Reset(&packed)
				if _, err := deflate.Write(grain); errors.Join(err, deflate.Close()) != nil {
					return err
				}
				table[i], used = w.at, true
				w.put(first, uint32(packed.Len()), packed.Bytes())
			} else if first%progressEvery == progressEvery-grainSectors {
				for range 4 {
					w.put(uint64(0), uint32(0), uint32(4), first)
				}
			}
			if err := w.out.Flush(); err != nil {
				return err
			}
			if pace != nil {
				if err := pace(min(int64(first+grainSectors)*sector, size)); err != nil {
					return err
				}
			}
		}
		if directory = append(directory, 0); used {
			directory[len(directory)-1] = w.metadata(1, table)
		}
	}
	directoryAt := w.metadata(2, directory)
	w.put(uint64(1), uint32(0), uint32(3))
	w.header(capacity, uint64(directoryAt))
	w.put(uint64(0), uint32(0), uint32(0))
	return w.out.Flush()
}
