package vmdk

import (
	"bytes"
	"encoding/binary"
	"io"
)

// File is a sparse or stream-optimised image that can be read at any place.
type File struct {
	image     *io.SectionReader
	header    header
	directory []uint32
	// ordered is true for an image that a Stream can read.
	ordered   bool
	hasFooter bool
}

// Open reads an image's tables, and refuses one that is shorter than they say.
func Open(image *io.SectionReader) (*File, error) {
	f := &File{image: image}
	var err error
	if f.header, err = f.headerAt(0); err != nil {
		return nil, err
	}
	descriptor := make([]byte, f.header.DescriptorSize*sectorSize)
	if err := f.fill(descriptor, int64(f.header.DescriptorAt)*sectorSize); err != nil {
		return nil, err
	}
	if err := checkEmbedded(descriptor); err != nil {
		return nil, err
	}
	if f.header.DirectoryAt == directoryAtEnd {
		// The footer is followed by the end marker.
		footer, err := f.headerAt(max(image.Size()-2*sectorSize, 0))
		if err != nil || !f.header.sameDisk(footer) {
			return nil, ErrTruncated
		}
		f.header.DirectoryAt, f.header.SpareDirectoryAt, f.hasFooter = footer.DirectoryAt, footer.SpareDirectoryAt, true
	}
	if f.header.DirectoryAt == 0 {
		return nil, corrupt("it has no grain directory")
	}
	f.directory = make([]uint32, f.header.tables())
	if err := f.entries(f.directory, f.header.DirectoryAt); err != nil {
		return nil, err
	}
	return f, f.survey()
}

// Size is the disk's.
func (f *File) Size() int64 { return f.header.bytes() }

// Raw reads the disk from its start. It prefers a Stream, which checks more.
func (f *File) Raw() (io.Reader, error) {
	if f.ordered {
		return NewStream(io.NewSectionReader(f.image, 0, f.image.Size()))
	}
	return &tableReader{File: f, grain: make([]byte, f.header.grainBytes()), packed: make([]byte, f.header.maxPacked())}, nil
}

func (f *File) fill(p []byte, offset int64) error {
	if n, err := f.image.ReadAt(p, offset); n < len(p) {
		return truncated(err)
	}
	return nil
}

func (f *File) headerAt(offset int64) (header, error) {
	sector := make([]byte, sectorSize)
	if err := f.fill(sector, offset); err != nil {
		return header{}, err
	}
	return parseHeader(sector)
}

// entries reads a directory or a table. One at sector 0 is empty.
func (f *File) entries(into []uint32, sector uint64) error {
	if sector == 0 {
		clear(into)
		return nil
	}
	return truncated(binary.Read(io.NewSectionReader(f.image, int64(sector)*sectorSize, 4*int64(len(into))), binary.LittleEndian, into))
}

func (f *File) survey() error {
	f.ordered = f.header.compressed()
	table, last, read := make([]uint32, tableEntries), uint32(0), int64(0)
	for _, at := range f.directory {
		if at == 0 {
			continue
		}
		if read += tableSectors * sectorSize; read > f.image.Size() {
			return corrupt("it has more tables than it has room for")
		}
		if err := f.entries(table, uint64(at)); err != nil {
			return err
		}
		for _, entry := range table {
			if entry <= zeroGrain {
				continue
			}
			if int64(entry)*sectorSize >= f.image.Size() {
				return ErrTruncated
			}
			f.ordered, last = f.ordered && entry > last, entry
		}
	}
	f.ordered = f.ordered && !f.laidOutByXenOrchestra(last)
	return nil
}

// laidOutByXenOrchestra is true of an image that only its tables lead through. That exporter writes them twice,
// and may pad the last grain with zeros, which a Stream takes for the end marker (vatesfr/xen-orchestra#6006).
func (f *File) laidOutByXenOrchestra(lastGrain uint32) bool {
	if !f.hasFooter {
		return false
	}
	if spare := f.header.SpareDirectoryAt; spare > f.header.Overhead && spare < f.header.DirectoryAt {
		return true
	}
	marker := make([]byte, markerSize+4)
	if lastGrain == 0 || f.fill(marker, int64(lastGrain)*sectorSize) != nil {
		return false
	}
	sectors := (markerSize + int64(binary.LittleEndian.Uint32(marker[8:])) + sectorSize - 1) / sectorSize
	return f.fill(marker, (int64(lastGrain)+sectors)*sectorSize) == nil && bytes.Equal(marker, make([]byte, len(marker)))
}

// tableReader finds each grain through the tables.
type tableReader struct {
	*File
	number              uint64
	table               [tableEntries]uint32
	inflater            inflater
	grain, packed, left []byte
}

func (r *tableReader) Read(p []byte) (int, error) {
	if len(r.left) == 0 {
		if r.number == r.header.grains() {
			return 0, io.EOF
		}
		length := min(r.header.grainBytes(), r.Size()-int64(r.number)*r.header.grainBytes())
		if err := r.load(length); err != nil {
			return 0, err
		}
		r.left, r.number = r.grain[:length], r.number+1
	}
	n := copy(p, r.left)
	r.left = r.left[n:]
	return n, nil
}

func (r *tableReader) load(length int64) error {
	if r.number%tableEntries == 0 {
		if err := r.entries(r.table[:], uint64(r.directory[r.number/tableEntries])); err != nil {
			return err
		}
	}
	entry := r.table[r.number%tableEntries]
	offset := int64(entry) * sectorSize
	switch {
	case entry <= zeroGrain:
		clear(r.grain)
		return nil
	case !r.header.compressed():
		return r.fill(r.grain[:length], offset)
	}
	if err := r.fill(r.packed[:markerSize], offset); err != nil {
		return err
	}
	first, size := binary.LittleEndian.Uint64(r.packed), binary.LittleEndian.Uint32(r.packed[8:])
	if first != r.number*r.header.Grain || size > r.header.maxPacked() {
		return corrupt("grain %d is not where its table says", r.number)
	}
	if err := r.fill(r.packed[:size], offset+markerSize); err != nil {
		return err
	}
	return r.inflater.inflate(r.grain, r.packed[:size], length)
}
