// Package qcow2 reads the disk in a qcow2 image. QEMU takes what is missing
// from a short image to be zeros; this reader refuses it.
package qcow2

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
)

// Magic begins an image.
const Magic = "QFI\xfb"

// From docs/interop/qcow2.rst in QEMU.
const (
	featureDirty       = 1 << 0
	featureCorrupt     = 1 << 1
	featureCompression = 1 << 3

	entryZero       = 1 << 0
	entryCompressed = 1 << 62
	entryOffset     = 0x00ff_ffff_ffff_fe00

	maxBytes = 64 << 40
	// maxTables is QEMU's own limit.
	maxTables = 4 << 20
)

const flatten = "make a plain image of it with qemu-img convert -O qcow2"

// ErrTruncated means that an image is shorter than its tables say.
var ErrTruncated = errors.New("the qcow2 image ends early")

func corrupt(why string) error { return errors.New("the qcow2 image is corrupt: " + why) }

type header struct {
	Magic                [4]byte
	Version              uint32
	BackingAt            uint64
	_, ClusterBits       uint32
	Size                 uint64
	Encryption, L1Length uint32
	L1At                 uint64
	_                    [24]byte
	// Version 2 ends here.
	Features    uint64
	_           [20]byte
	Length      uint32
	Compression byte
}

// File is an image.
type File struct {
	image  *io.SectionReader
	header header
}

// Open reads an image's header, and refuses one that needs another file or a key.
func Open(image *io.SectionReader) (*File, error) {
	f := &File{image: image}
	h := &f.header
	if err := binary.Read(io.NewSectionReader(image, 0, image.Size()), binary.BigEndian, h); err != nil {
		return nil, truncated(err)
	}
	if h.Version == 2 {
		h.Features = 0
	}
	if h.Features&featureCompression == 0 {
		h.Compression = 0
	}
	switch {
	case string(h.Magic[:]) != Magic || h.Version != 2 && h.Version != 3:
		return nil, errors.New("it is not a qcow2 image of version 2 or 3: " + flatten)
	case h.BackingAt != 0:
		return nil, errors.New("it has a backing file, and holds only the changes to that: " + flatten)
	case h.Encryption != 0:
		return nil, errors.New("it is encrypted: " + flatten)
	case h.Features&featureCorrupt != 0:
		return nil, corrupt("QEMU has marked it so, and qemu-img check -r all may repair it")
	case h.Features&^(featureDirty|featureCompression) != 0 || h.Compression > 1:
		return nil, errors.New("it uses an external data file, subclusters or a newer feature: " + flatten)
	case h.ClusterBits < 9 || h.ClusterBits > 21:
		return nil, corrupt("its clusters have no valid size")
	case h.Size == 0 || h.Size > maxBytes:
		return nil, fmt.Errorf("it claims %d bytes, and a disk has from one byte to %d TiB", h.Size, maxBytes>>40)
	case h.L1Length > maxTables || int64(h.L1Length) <= (f.Size()-1)/f.tableSpan() || h.L1At&^entryOffset != 0:
		return nil, corrupt("its first table does not fit its size")
	case int64(h.L1At)+8*int64(h.L1Length) > image.Size():
		return nil, ErrTruncated
	}
	return f, nil
}

// Size is the disk's.
func (f *File) Size() int64 { return int64(f.header.Size) }

func (f *File) clusterSize() int64 { return 1 << f.header.ClusterBits }

// tableSpan is how much of the disk a second-level table maps.
func (f *File) tableSpan() int64 { return f.clusterSize() / 8 * f.clusterSize() }

func truncated(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrTruncated
	}
	return err
}

func (f *File) fill(p []byte, offset uint64) error {
	if n, err := f.image.ReadAt(p, int64(offset)); n < len(p) {
		return truncated(err)
	}
	return nil
}

// Raw reads the disk from its start.
func (f *File) Raw() (io.Reader, error) {
	size := f.clusterSize()
	r := &reader{File: f, table: make([]byte, size), cluster: make([]byte, size), packed: make([]byte, 2*size), deflate: flate.NewReader(nil)}
	var err error
	if f.header.Compression == 1 {
		// With a concurrency of one it starts no goroutine, and so needs no Close.
		r.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	}
	return r, err
}

type reader struct {
	*File
	position                     int64
	table, cluster, packed, left []byte
	deflate                      io.Reader
	zstd                         *zstd.Decoder
}

func (r *reader) Read(p []byte) (int, error) {
	if len(r.left) == 0 {
		if r.position == r.Size() {
			return 0, io.EOF
		}
		cluster := r.cluster[:min(r.clusterSize(), r.Size()-r.position)]
		if err := r.load(cluster); err != nil {
			return 0, err
		}
		r.left, r.position = cluster, r.position+int64(len(cluster))
	}
	n := copy(p, r.left)
	r.left = r.left[n:]
	return n, nil
}

func (r *reader) load(cluster []byte) error {
	if r.position%r.tableSpan() == 0 {
		if err := r.fill(r.table[:8], r.header.L1At+8*uint64(r.position/r.tableSpan())); err != nil {
			return err
		}
		if err := r.fillCluster(r.table, binary.BigEndian.Uint64(r.table)&entryOffset); err != nil {
			return err
		}
	}
	switch entry := binary.BigEndian.Uint64(r.table[r.position%r.tableSpan()/r.clusterSize()*8:]); {
	case entry&entryCompressed != 0:
		return r.unpack(entry)
	case entry&entryZero != 0:
		return r.fillCluster(cluster, 0)
	default:
		return r.fillCluster(cluster, entry&entryOffset)
	}
}

// fillCluster reads the cluster at an offset. One at 0 is not allocated.
func (r *reader) fillCluster(p []byte, offset uint64) error {
	switch {
	case offset == 0:
		clear(p)
		return nil
	case int64(offset)%r.clusterSize() != 0:
		return corrupt("a table points between two clusters")
	}
	return r.fill(p, offset)
}

func (r *reader) unpack(entry uint64) (err error) {
	offsetBits := 62 - (r.header.ClusterBits - 8)
	offset, sectors := entry&(1<<offsetBits-1), (entry&(entryCompressed-1))>>offsetBits+1
	// The length is rounded up to a sector, so the last cluster's may pass the end of the file.
	packed := r.packed[:max(min(int64(sectors*512-offset%512), r.image.Size()-int64(offset)), 1)]
	if err := r.fill(packed, offset); err != nil {
		return err
	}
	from := r.deflate
	if r.zstd != nil {
		from, err = r.zstd, r.zstd.Reset(bytes.NewReader(packed))
	} else {
		err = r.deflate.(flate.Resetter).Reset(bytes.NewReader(packed), nil)
	}
	if err == nil {
		_, err = io.ReadFull(from, r.cluster)
	}
	if err != nil {
		return corrupt("a cluster cannot be unpacked (" + err.Error() + ")")
	}
	return nil
}
