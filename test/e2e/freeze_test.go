package e2e

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"go.temporal.io/sdk/interceptor"
)

// try is one attempt at an activity, which a test can freeze as if its worker had been. A frozen try gets no reply from
// Kubernetes until it thaws. It never reaches Temporal again, and so never learns that another has taken its step.
type try struct {
	// freezeAt, if set, says whether the reply to a request is the one at which the try freezes. freeze returns when it is to thaw.
	freezeAt func(*http.Request) bool
	freeze   func()

	frozen atomic.Bool
	once   sync.Once
}

type tryKey struct{}

// tryOf returns nil for a request that no test may freeze.
func tryOf(ctx context.Context) *try {
	found, _ := ctx.Value(tryKey{}).(*try)
	return found
}

func (t *try) roundTrip(r *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	response, err := send(r)
	if t == nil || t.freezeAt == nil || err != nil || r.URL.Query().Has("watch") || !t.frozen.Load() && !t.freezeAt(r) {
		return response, err
	}
	// What it was told is as of now, however late it goes on.
	body, err := io.ReadAll(response.Body)
	err = errors.Join(err, response.Body.Close())
	response.Body = io.NopCloser(bytes.NewReader(body))
	t.frozen.Store(true)
	t.once.Do(t.freeze)
	return response, err
}

type heartbeatFilter struct {
	interceptor.ActivityOutboundInterceptorBase
}

func (f *heartbeatFilter) RecordHeartbeat(ctx context.Context, details ...any) {
	if t := tryOf(ctx); t == nil || !t.frozen.Load() {
		f.Next.RecordHeartbeat(ctx, details...)
	}
}
