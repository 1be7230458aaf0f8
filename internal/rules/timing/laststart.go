package timing

import (
	"context"
	"errors"
	"time"
)

// ErrTooLate means that a request was not sent, because what had been read to justify it was too old by then.
var ErrTooLate = errors.New("too much time has passed since the last look")

type lastStartKey struct{}

// WithLastStart says until when a request that cannot be made conditional may be sent. Unlike a
// deadline it does not cut short the wait for the answer, and needs no timer, which fires late in a process that was frozen.
func WithLastStart(ctx context.Context, last time.Time) context.Context {
	return context.WithValue(ctx, lastStartKey{}, last)
}

// MayStart returns ErrTooLate once that time has passed. Call it as late as possible before the request.
func MayStart(ctx context.Context) error {
	last, limited := ctx.Value(lastStartKey{}).(time.Time)
	// The monotonic clock may stand still while a whole machine is suspended, so the wall clock counts too.
	if now := time.Now(); limited && (now.After(last) || now.Round(0).After(last.Round(0))) {
		return ErrTooLate
	}
	return nil
}
