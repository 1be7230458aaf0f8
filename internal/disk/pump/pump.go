// Package pump turns a disk into the body of an upload to CDI, in one pass and
// a few megabytes, and finds its SHA-256 on the way.
package pump

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/vmferry/vmferry/internal/adapter/cdi"
)

const (
	chunkSize = 1 << 20
	// chunks lets reading, hashing and sending each have one at hand and one waiting.
	chunks = 6
	// idle is how long the connection may go without a byte.
	idle = 20 * time.Second
)

// Disk is what is sent.
type Disk struct {
	Bytes int64
	// Raw gives the disk's bytes, and io.EOF only if they were whole.
	Raw io.Reader
	// Verbatim writes an image that holds the disk, for CDI to convert.
	// It must call drain, which reads the rest of Raw.
	Verbatim func(to io.Writer, drain func() error) error
}

// Options may be left empty.
type Options struct {
	// Limit is shared by all that count against one bandwidth.
	Limit *rate.Limiter
	// Progress is told how many of the disk's bytes have gone.
	Progress func(bytes int64)
	// Seal gets the SHA-256 when the disk is known to be whole, and before the
	// upload can end. So a volume that is full and has no checksum is not ours.
	Seal func(sha256 string) error
}

// ReadError is a failure of the disk, and not of where it goes.
type ReadError struct{ Err error }

func (e *ReadError) Error() string { return e.Err.Error() }
func (e *ReadError) Unwrap() error { return e.Err }

// Send writes the disk as raw bytes in zstd, which CDI puts straight on the
// volume. If CDI would take those for an image and unpack them, it writes the disk's own image.
//
// A read of the disk that blocks must end when ctx does, or when interrupt is called.
func Send(ctx context.Context, to io.Writer, disk Disk, interrupt func(), o Options) error {
	p := &pump{disk: disk, options: o, interrupt: interrupt}
	head, err := p.read(make([]byte, chunkSize))
	if err != nil {
		return err
	}
	to = limitWriter(ctx, to, o.Limit)
	if cdi.Sniff(head) != "" {
		return p.verbatim(ctx, to, head)
	}
	frames, err := newFramer(to)
	if err != nil {
		return err
	}
	if err := p.run(ctx, head, frames.write, frames.keepAlive); err != nil {
		return err
	}
	if err := p.seal(); err != nil {
		return err
	}
	return frames.close()
}

type pump struct {
	disk      Disk
	options   Options
	interrupt func()
	position  int64
	sum       string
}

func (p *pump) verbatim(ctx context.Context, to io.Writer, head []byte) error {
	err := p.disk.Verbatim(to, func() error {
		return p.run(ctx, head, func([]byte) error { return nil }, func() error { return nil })
	})
	if err != nil {
		return err
	}
	return p.seal()
}

func (p *pump) seal() error {
	if p.options.Seal == nil {
		return nil
	}
	return p.options.Seal(p.sum)
}

// read fills as much of a chunk as the disk has left.
func (p *pump) read(chunk []byte) ([]byte, error) {
	chunk = chunk[:min(chunkSize, p.disk.Bytes-p.position)]
	n, err := io.ReadFull(p.disk.Raw, chunk)
	p.position += int64(n)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("it ends after %d of its %d bytes", p.position, p.disk.Bytes)
	}
	if err != nil {
		return nil, &ReadError{err}
	}
	return chunk, nil
}

// checkEnd gives a decoder its chance to find fault with the end of its image.
func (p *pump) checkEnd() error {
	switch _, err := io.ReadFull(p.disk.Raw, make([]byte, 1)); {
	case err == nil:
		return &ReadError{fmt.Errorf("it is longer than the %d bytes expected", p.disk.Bytes)}
	case !errors.Is(err, io.EOF):
		return &ReadError{err}
	}
	return nil
}

// run passes each chunk through three goroutines: one reads, one hashes and one sends.
func (p *pump) run(ctx context.Context, head []byte, send func([]byte) error, keepAlive func() error) error {
	free, filled, hashed := make(chan []byte, chunks), make(chan []byte, chunks), make(chan []byte, chunks)
	for range min(chunks-1, p.disk.Bytes/chunkSize) {
		free <- make([]byte, chunkSize)
	}
	filled <- head
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(filled)
		for p.position < p.disk.Bytes {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case chunk := <-free:
				chunk, err := p.read(chunk)
				if err != nil {
					return err
				}
				filled <- chunk
			}
		}
		return p.checkEnd()
	})
	group.Go(func() error {
		defer close(hashed)
		hash := sha256.New()
		for chunk := range filled {
			hash.Write(chunk)
			hashed <- chunk
		}
		p.sum = hex.EncodeToString(hash.Sum(nil))
		return nil
	})
	var sendErr error
	group.Go(func() error {
		if sendErr = p.deliver(hashed, free, send, keepAlive); sendErr != nil {
			p.interrupt()
		}
		return sendErr
	})
	// The interruption makes the read fail too, and that may be noticed first.
	if err := group.Wait(); sendErr == nil {
		return err
	}
	return sendErr
}

// deliver keeps the connection busy while the host passes over a long run of zeros, which it sends only at the run's end.
func (p *pump) deliver(hashed <-chan []byte, free chan<- []byte, send func([]byte) error, keepAlive func() error) error {
	for sent := int64(0); ; {
		select {
		case <-time.After(idle):
			if err := keepAlive(); err != nil {
				return err
			}
		case chunk, more := <-hashed:
			if !more {
				return nil
			}
			if err := send(chunk); err != nil {
				return err
			}
			if sent += int64(len(chunk)); p.options.Progress != nil {
				p.options.Progress(sent)
			}
			free <- chunk
		}
	}
}
