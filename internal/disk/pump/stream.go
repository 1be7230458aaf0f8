package pump

import (
	"errors"
	"fmt"
	"io"

	"github.com/vmferry/vmferry/internal/disk/vmdk"
)

// maxReplay is more than an export sends up to the end of its disk's first chunk.
const maxReplay = 4 * chunkSize

// FromStream returns the disk in a stream-optimised VMDK that can be read only once.
// It refuses one of another size than expected, which would be another disk.
func FromStream(image io.Reader, bytes int64) (Disk, error) {
	t := &tap{from: image}
	stream, err := vmdk.NewStream(t)
	if err != nil {
		return Disk{}, &ReadError{err}
	}
	// An image counts whole sectors.
	if stream.Size() < bytes || stream.Size() >= bytes+512 {
		return Disk{}, &ReadError{fmt.Errorf("the VMDK holds a disk of %d bytes, and %d were expected", stream.Size(), bytes)}
	}
	return Disk{Bytes: bytes, Raw: io.MultiReader(io.LimitReader(stream, bytes), rest{stream}), Verbatim: t.divert}, nil
}

// rest gives no bytes, and ends as its reader does.
type rest struct{ io.Reader }

func (r rest) Read([]byte) (int, error) {
	if _, err := io.Copy(io.Discard, r.Reader); err != nil {
		return 0, err
	}
	return 0, io.EOF
}

// tap keeps the beginning of what is read through it, so that all of it can still be sent on.
type tap struct {
	from       io.Reader
	to         io.Writer
	kept       []byte
	overflowed bool
	writeErr   error
}

func (t *tap) Read(p []byte) (int, error) {
	n, err := t.from.Read(p)
	switch {
	case t.to != nil:
		if _, t.writeErr = t.to.Write(p[:n]); t.writeErr != nil {
			return 0, t.writeErr
		}
	case t.overflowed || len(t.kept)+n > maxReplay:
		t.kept, t.overflowed = nil, true
	default:
		t.kept = append(t.kept, p[:n]...)
	}
	return n, err
}

func (t *tap) divert(to io.Writer, drain func() error) error {
	if t.overflowed {
		return &ReadError{errors.New("the VMDK must be sent as it is, and has too many tables before its first grain for that")}
	}
	if _, err := to.Write(t.kept); err != nil {
		return err
	}
	t.to, t.kept = to, nil
	if err := drain(); t.writeErr == nil {
		return err
	}
	return t.writeErr
}
