package cdi

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"slices"

	"github.com/klauspost/compress/zstd"
)

var errNoRoom = errors.New("effective image size is larger than the reported available storage")

// headers are those of pkg/image/filefmt.go, under qemu-img's names for the images.
var headers = []struct {
	format string
	at     int
	magic  []byte
}{
	{"gz", 0, []byte{0x1f, 0x8b}}, {"zst", 0, []byte{0x28, 0xb5, 0x2f, 0xfd}}, {"xz", 0, []byte{0xfd, 0x37, 0x7a, 0x58, 0x5a, 0x00}},
	{"qcow2", 0, []byte{'Q', 'F', 'I', 0xfb}}, {"vmdk", 0, []byte("KDMV")}, {"vdi", 0x40, []byte{0x7f, 0x10, 0xda, 0xbe}},
	{"vpc", 0, []byte("conectix")}, {"vhdx", 0, []byte("vhdxfile")},
}

// Receive does to a request's body what an upload pod does (pkg/importer/format-readers.go), and returns
// the formats that it found. Raw data that ends early is taken as whole. An image is converted by qemu-img.
func Receive(body io.Reader, volume string, room int64) (formats []string, err error) {
	for {
		buffered := bufio.NewReader(body)
		head, err := buffered.Peek(512)
		if err != nil {
			return formats, fmt.Errorf("could not process image header: %w", err)
		}
		format := "raw"
		for _, h := range headers {
			if bytes.HasPrefix(head[h.at:], h.magic) && !slices.Contains(formats, h.format) {
				format = h.format
			}
		}
		switch formats = append(formats, format); format {
		case "raw":
			return formats, writeSparse(buffered, volume, room)
		case "gz":
			body, err = gzip.NewReader(buffered)
		case "zst":
			var decoder *zstd.Decoder
			if decoder, err = zstd.NewReader(buffered); err == nil {
				defer decoder.Close()
			}
			body = decoder
		case "xz":
			err = errors.New("the lab cannot unpack xz")
		default:
			return formats, convert(buffered, format, volume, room)
		}
		if err != nil {
			return formats, err
		}
	}
}

// writeSparse leaves holes for zeros, with the buffer that CDI uses (pkg/importer/file.go).
func writeSparse(from io.Reader, path string, room int64) (err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	buffer, zeros := make([]byte, 32<<10), make([]byte, 32<<10)
	for size := int64(0); ; {
		n, readErr := from.Read(buffer)
		if size+int64(n) > room {
			return errNoRoom
		}
		if !bytes.Equal(buffer[:n], zeros[:n]) {
			if _, err := file.WriteAt(buffer[:n], size); err != nil {
				return err
			}
		}
		if size += int64(n); readErr == io.EOF {
			return file.Truncate(size)
		} else if readErr != nil {
			return readErr
		}
	}
}

func convert(image io.Reader, format, volume string, room int64) error {
	scratch := volume + ".scratch"
	defer func() { _ = os.Remove(scratch) }()
	if err := errors.Join(os.WriteFile(scratch, nil, 0o600), writeSparse(image, scratch, math.MaxInt64)); err != nil {
		return err
	}
	if out, err := exec.Command("qemu-img", "convert", "-f", format, "-O", "raw", scratch, volume).CombinedOutput(); err != nil {
		return fmt.Errorf("qemu-img, which the lab needs to convert an image: %w: %s", err, out)
	}
	if info, err := os.Stat(volume); err != nil || info.Size() <= room {
		return err
	}
	return errNoRoom
}
