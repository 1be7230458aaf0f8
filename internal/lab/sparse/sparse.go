// Package sparse copies disk files without filling their holes.
package sparse

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Copy makes the file at path a copy of from, whose offset it moves. Its time depends on the data, and not on the size.
func Copy(path string, from *os.File) (err error) {
	info, err := from.Stat()
	if err != nil {
		return err
	}
	// A file that is gone stays gone: it may be a volume that has been reclaimed.
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, to.Close()) }()
	if err := to.Truncate(info.Size()); err != nil {
		return err
	}
	for end := int64(0); end < info.Size(); {
		start, err := from.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break // the rest is a hole
		} else if err != nil {
			return err
		}
		if end, err = from.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if _, err := io.CopyBuffer(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start), make([]byte, min(end-start, 1<<20))); err != nil {
			return err
		}
	}
	return nil
}
