package vmdk

import (
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/zlib"
)

// markerSize is the length of what precedes a compressed grain: its first sector, and its size.
const markerSize = 12

// inflater unpacks one grain after another.
type inflater struct {
	packed bytes.Reader
	zlib   io.ReadCloser
	spare  [1]byte
}

// inflate fills grain, of which the first need bytes lie within the disk. Some
// writers store the last grain whole, and some only that part.
func (f *inflater) inflate(grain, packed []byte, need int64) (err error) {
	f.packed.Reset(packed)
	if f.zlib == nil {
		f.zlib, err = zlib.NewReader(&f.packed)
	} else {
		err = f.zlib.(zlib.Resetter).Reset(&f.packed, nil)
	}
	filled := 0
	for err == nil {
		// Only reading to the end makes zlib check its sum.
		into := grain[filled:]
		if len(into) == 0 {
			into = f.spare[:]
		}
		var n int
		n, err = f.zlib.Read(into)
		if filled += n; filled > len(grain) {
			return corrupt("a grain unpacks to more than %d bytes", len(grain))
		}
	}
	if !errors.Is(err, io.EOF) {
		f.zlib = nil
		return corrupt("a grain cannot be unpacked (%v)", err)
	}
	if int64(filled) < need {
		return corrupt("a grain unpacks to %d bytes, and should have %d", filled, need)
	}
	return nil
}
