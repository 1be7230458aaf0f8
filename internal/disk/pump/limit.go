package pump

import (
	"context"
	"io"
	"slices"
	"sync"

	"golang.org/x/time/rate"
)

// burst is small, so that disks which share a low limit all keep moving.
const burst = 64 << 10

// NewLimit returns a limit of so many bytes a second, or nil for none.
func NewLimit(bytesPerSecond int64) *rate.Limiter {
	if bytesPerSecond <= 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(bytesPerSecond), int(max(burst, bytesPerSecond/50)))
}

// Limits keeps one limit for each name. The zero value is ready for use.
type Limits struct{ limits sync.Map }

// Of returns the limit of a name, set to so many bytes a second, or nil for none.
func (l *Limits) Of(name string, bytesPerSecond int64) *rate.Limiter {
	fresh := NewLimit(bytesPerSecond)
	if fresh == nil {
		return nil
	}
	found, _ := l.limits.LoadOrStore(name, fresh)
	limit := found.(*rate.Limiter)
	limit.SetLimit(fresh.Limit())
	limit.SetBurst(fresh.Burst())
	return limit
}

type limited struct {
	ctx   context.Context
	limit *rate.Limiter
	from  io.Reader
	to    io.Writer
}

// LimitReader slows reads to a limit, which may be nil.
func LimitReader(ctx context.Context, from io.Reader, limit *rate.Limiter) io.Reader {
	if limit == nil {
		return from
	}
	return limited{ctx: ctx, limit: limit, from: from}
}

func limitWriter(ctx context.Context, to io.Writer, limit *rate.Limiter) io.Writer {
	if limit == nil {
		return to
	}
	return limited{ctx: ctx, limit: limit, to: to}
}

func (l limited) Read(p []byte) (int, error) {
	n, err := l.from.Read(p[:min(len(p), burst)])
	if err == nil {
		err = l.limit.WaitN(l.ctx, n)
	}
	return n, err
}

func (l limited) Write(p []byte) (written int, err error) {
	for part := range slices.Chunk(p, burst) {
		if err := l.limit.WaitN(l.ctx, len(part)); err != nil {
			return written, err
		}
		n, err := l.to.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
