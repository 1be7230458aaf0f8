package vmdk

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
)

// The kinds of marker that have no grain.
const (
	markerEnd = iota
	markerTable
	markerDirectory
	markerFooter
	// markerProgress is what VMware's writer sends, every so often, while it passes over empty space.
	markerProgress
)

// maxStandstill is how many progress markers may name one sector. VMware's writer sends four at a time.
const maxStandstill = 64

// maxTrailer bounds what may follow the end marker. qemu-img leaves up to a grain of zeros.
const maxTrailer = 4 << 20

// Stream reads the disk in a stream-optimised image, in one pass.
type Stream struct {
	in *bufio.Reader
	// offset is how much of the image has been read, and position how much of the disk.
	offset, position int64
	header           header
	ledger           ledger
	inflater         inflater
	packed           []byte
	// grain holds the disk's bytes from start to end. Those from position to start are zeros.
	grain      []byte
	start, end int64
	// tablesFirst is true for an image that has its tables before its grains, and so needs no footer.
	tablesFirst, footer, ended bool
	// markers counts those without a grain, so that an endless stream is refused.
	markers uint64
	// reached is the sector of the last progress marker, and standstill how many have named it.
	reached, standstill uint64
	err                 error
}

// NewStream reads an image up to its first grain.
func NewStream(image io.Reader) (*Stream, error) {
	s := &Stream{in: bufio.NewReaderSize(image, 64<<10)}
	sector := make([]byte, sectorSize)
	err := s.fill(sector)
	if err != nil {
		return nil, err
	}
	if s.header, err = parseHeader(sector); err != nil {
		return nil, err
	}
	h := s.header
	if !h.compressed() {
		return nil, corrupt("it is not stream-optimised")
	}
	s.grain, s.packed, s.ledger.grains = make([]byte, h.grainBytes()), make([]byte, h.maxPacked()), make([]uint32, h.tables())
	if h.DescriptorAt != 0 {
		descriptor := make([]byte, h.DescriptorSize*sectorSize)
		if err := s.fillFrom(h.DescriptorAt, descriptor); err != nil {
			return nil, err
		}
		if err := checkEmbedded(descriptor); err != nil {
			return nil, err
		}
	}
	if s.tablesFirst = h.DirectoryAt != 0 && h.DirectoryAt < h.Overhead; s.tablesFirst {
		if err := s.readFrontTables(); err != nil {
			return nil, err
		}
	}
	return s, s.skipTo(max(h.Overhead, s.sector()))
}

// Size is the disk's.
func (s *Stream) Size() int64 { return s.header.bytes() }

// Read gives the disk's bytes. Those after the last grain come only once the whole image has been checked.
func (s *Stream) Read(p []byte) (int, error) {
	for s.err == nil && s.position == s.end {
		if s.ended {
			return 0, io.EOF
		}
		s.err = s.next()
	}
	if s.err != nil {
		return 0, s.err
	}
	var n int
	if s.position < s.start {
		n = int(min(int64(len(p)), s.start-s.position))
		clear(p[:n])
	} else {
		n = copy(p, s.grain[s.position-s.start:s.end-s.start])
	}
	s.position += int64(n)
	return n, nil
}

func (s *Stream) sector() uint64 { return uint64((s.offset + sectorSize - 1) / sectorSize) }

func (s *Stream) fill(p []byte) error {
	n, err := io.ReadFull(s.in, p)
	s.offset += int64(n)
	return truncated(err)
}

func (s *Stream) fillFrom(sector uint64, p []byte) error {
	if err := s.skipTo(sector); err != nil {
		return err
	}
	return s.fill(p)
}

func (s *Stream) skipTo(sector uint64) error {
	gap := int64(sector)*sectorSize - s.offset
	if gap < 0 {
		return corrupt("its parts overlap at sector %d", sector)
	}
	n, err := s.in.Discard(int(gap))
	s.offset += int64(n)
	return truncated(err)
}

func (s *Stream) readFrontTables() error {
	if err := s.readDirectory(s.header.DirectoryAt); err != nil {
		return err
	}
	for _, at := range s.ledger.directory {
		if at == 0 {
			continue
		}
		if uint64(at) >= s.header.Overhead {
			return corrupt("a grain table lies among the grains")
		}
		if err := s.readTable(uint64(at)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stream) readDirectory(at uint64) error {
	if err := s.skipTo(at); err != nil {
		return err
	}
	s.ledger.directory = make([]uint32, s.header.tables())
	entry := s.packed[:4]
	for i := range s.ledger.directory {
		if err := s.fill(entry); err != nil {
			return err
		}
		s.ledger.directory[i] = binary.LittleEndian.Uint32(entry)
	}
	return nil
}

func (s *Stream) readTable(at uint64) error {
	table := s.packed[:tableSectors*sectorSize]
	if err := s.fillFrom(at, table); err != nil {
		return err
	}
	s.ledger.noteTable(table, uint32(at))
	return nil
}

// next takes one marker, and what belongs to it.
func (s *Stream) next() error {
	at, marker := s.sector(), s.packed[:markerSize+4]
	err := s.fillFrom(at, marker[:markerSize])
	if errors.Is(err, ErrTruncated) && s.tablesFirst && s.ledger.balances() {
		return s.finish() // qemu-img writes no end marker
	}
	if err != nil {
		return err
	}
	value, size := binary.LittleEndian.Uint64(marker), binary.LittleEndian.Uint32(marker[8:])
	if size > 0 {
		return s.readGrain(at, value, size)
	}
	if err := s.fill(marker[markerSize:]); err != nil {
		return err
	}
	kind := binary.LittleEndian.Uint32(marker[markerSize:])
	if kind == markerProgress {
		return s.readProgress()
	}
	return s.readMetadata(kind, at+1, value)
}

// readProgress only makes sure that the markers lead somewhere, since each one shows a waiting reader that the stream is alive.
func (s *Stream) readProgress() error {
	field := s.packed[:8]
	if err := s.fill(field); err != nil {
		return err
	}
	reached := binary.LittleEndian.Uint64(field)
	if reached > s.reached {
		s.reached, s.standstill = reached, 0
	}
	if s.standstill++; reached < s.reached || reached > s.header.Capacity || s.standstill > maxStandstill {
		return corrupt("its progress markers get no further than sector %d of %d", s.reached, s.header.Capacity)
	}
	return nil
}

func (s *Stream) readGrain(at, first uint64, size uint32) error {
	h := s.header
	switch {
	case first >= h.Capacity || first%h.Grain != 0:
		return corrupt("a grain begins at sector %d of %d", first, h.Capacity)
	case int64(first)*sectorSize < s.position:
		return corrupt("its grains are out of order at sector %d", first)
	case size > h.maxPacked():
		return corrupt("a grain claims %d bytes", size)
	}
	if err := s.fill(s.packed[:size]); err != nil {
		return err
	}
	s.ledger.noteGrain(first/h.Grain, uint32(at))
	s.start = int64(first) * sectorSize
	s.end = min(s.start+h.grainBytes(), h.bytes())
	return s.inflater.inflate(s.grain, s.packed[:size], s.end-s.start)
}

func (s *Stream) readMetadata(kind uint32, at, sectors uint64) (err error) {
	if s.markers++; s.markers > 2*s.header.tables()+8 || kind != markerEnd && sectors > s.header.tables()*4/sectorSize+maxGrainSectors {
		return corrupt("it has more tables than its size allows")
	}
	switch {
	case kind == markerEnd:
		return s.finish()
	case kind > markerFooter:
		return corrupt("it has a marker of the unknown kind %d", kind)
	case s.tablesFirst:
		// These repeat what has been read.
	case kind == markerTable && sectors > tableSectors:
		return corrupt("a grain table claims %d sectors", sectors)
	case kind == markerTable:
		err = s.readTable(at)
	case kind == markerDirectory && s.ledger.directory != nil:
		return corrupt("it has two grain directories")
	case kind == markerDirectory:
		err = s.readDirectory(at)
	case kind == markerFooter:
		err = s.readFooter(at)
	}
	if err != nil {
		return err
	}
	// Some writers leave a marker's count of sectors at zero.
	return s.skipTo(max(at+sectors, s.sector()))
}

func (s *Stream) readFooter(at uint64) error {
	if err := s.fillFrom(at, s.packed[:sectorSize]); err != nil {
		return err
	}
	if footer, err := parseHeader(s.packed[:sectorSize]); err != nil || !s.header.sameDisk(footer) {
		return corrupt("its footer differs from its header")
	}
	s.footer = true
	return nil
}

// finish reads the input to its end, so that a failure of its own is not missed.
func (s *Stream) finish() error {
	if s.header.DirectoryAt == directoryAtEnd && !s.footer {
		return corrupt("it has an end marker before its footer")
	}
	// A table that was passed over with the header would take its grains with it unnoticed.
	unseen := !s.tablesFirst && slices.ContainsFunc(s.ledger.directory, func(at uint32) bool {
		return at != 0 && uint64(at) <= s.header.Overhead && s.sector() <= math.MaxUint32
	})
	if unseen || !s.ledger.balances() {
		return corrupt("its grains are not those that its tables list")
	}
	if _, err := s.in.Discard(maxTrailer); err == nil {
		return corrupt("it goes on after its end marker")
	} else if !errors.Is(err, io.EOF) {
		return truncated(err)
	}
	s.start, s.end, s.ended = s.Size(), s.Size(), true
	return nil
}
