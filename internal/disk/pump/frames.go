package pump

import (
	"bytes"
	"io"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"
)

// From RFC 8878.
const (
	blockSize = 128 << 10
	// frameHeader announces a window of one block, and no size or checksum.
	frameHeader = "\x28\xb5\x2f\xfd\x00\x38"
	// skippableHeader announces 512 bytes that a decoder passes over.
	skippableHeader = "\x50\x2a\x4d\x18\x00\x02\x00\x00"
	lastBlock       = 1
	repeatBlock     = 1 << 1
)

// fastLink is the speed, in bytes a second, above which one core compresses more slowly than the link carries.
const fastLink = 200e6

var zeros [blockSize]byte

// framer writes each chunk as a zstd frame. Zeros cost next to nothing. Other
// bytes are compressed while the link is slow, and only framed while it is fast.
type framer struct {
	to      io.Writer
	encoder *zstd.Encoder
	// frame begins with the last byte of the one before. Holding that back keeps the stream
	// inside a frame, so that CDI refuses it even if a proxy turns a break into a clean end.
	frame []byte
	begun bool
	// carried and waited are moving sums of the bytes written, and the seconds that took.
	carried, waited float64
}

func newFramer(to io.Writer) (*framer, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(chunkSize))
	return &framer{to: to, encoder: encoder}, err
}

func (f *framer) write(chunk []byte) error {
	if f.carried > fastLink*f.waited || allZero(chunk) {
		f.frame = appendStored(f.frame, chunk)
	} else {
		f.frame = f.encoder.EncodeAll(chunk, f.frame)
	}
	if !f.begun {
		// CDI refuses a body that is shorter than the 512 bytes in which it looks for a format.
		f.begun = true
		return f.keepAlive()
	}
	return f.flush()
}

func (f *framer) keepAlive() error {
	f.frame = append(append(f.frame, skippableHeader...), zeros[:512]...)
	return f.flush()
}

func (f *framer) flush() error {
	last, began := len(f.frame)-1, time.Now()
	_, err := f.to.Write(f.frame[:last])
	// A short write measures the call, and not the link.
	if last > blockSize/4 {
		const memory = 0.95
		f.carried, f.waited = f.carried*memory+float64(last), f.waited*memory+time.Since(began).Seconds()
	}
	f.frame = append(f.frame[:0], f.frame[last])
	return err
}

func (f *framer) close() error {
	_, err := f.to.Write(f.frame)
	return err
}

func allZero(chunk []byte) bool {
	for block := range slices.Chunk(chunk, blockSize) {
		if !bytes.Equal(block, zeros[:len(block)]) {
			return false
		}
	}
	return true
}

func appendStored(frame, chunk []byte) []byte {
	frame = append(frame, frameHeader...)
	for len(chunk) > 0 {
		block := chunk[:min(len(chunk), blockSize)]
		header := len(block) << 3
		if chunk = chunk[len(block):]; len(chunk) == 0 {
			header |= lastBlock
		}
		if allZero(block) {
			header, block = header|repeatBlock, block[:1]
		}
		frame = append(append(frame, byte(header), byte(header>>8), byte(header>>16)), block...)
	}
	return frame
}
