package execution

import (
	"cmp"
	"context"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/k8sclient"
)

// Deadline describes a wait.
type Deadline struct {
	// Limit is zero where the check keeps its own time.
	Limit time.Duration
	// Code and Advice make the error when the limit passes.
	Code   api.Code
	Advice string
	// Watches wake the wait.
	Watches []k8sclient.Watch
	// Hint wakes it too, for a change outside the cluster.
	Hint <-chan struct{}
	// Without either, or if they miss a change, it reads again at growing intervals of at most Every.
	Every time.Duration
}

// Wait calls check until it returns "". Any other text says what is awaited.
// A passing error is waited out like any other delay.
func (r *Run) Wait(ctx context.Context, d Deadline, check func() (pending string, err error)) error {
	changed, stop := r.Kube.Subscribe(d.Watches...)
	defer stop()
	began, pause, failures := time.Now(), 50*time.Millisecond, 0
	var counted time.Time
	if d.Watches != nil || d.Hint != nil {
		pause = r.Timing.Retry
	}
	for {
		pending, err := check()
		switch {
		case err == nil && pending == "":
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			// Changes can wake the wait many times in an instant, and an error must be given time to pass.
			if failures == 0 || time.Since(counted) >= r.Timing.Retry {
				failures, counted = failures+1, time.Now()
			}
			if coded := r.Permanent(err, failures); coded != nil {
				return coded
			}
			pending = "this error to pass: " + err.Error()
			pause = max(pause, r.Timing.Retry)
		default:
			failures = 0
		}
		r.Report(func(beat *api.Heartbeat) { beat.WaitingFor = r.Scrub(pending) })
		pause = min(pause*3/2, cmp.Or(d.Every, 10*r.Timing.Retry))
		if d.Limit > 0 {
			left := d.Limit - time.Since(began)
			if left <= 0 {
				return api.Errorf(d.Code, "Waited %s for %s. %s", d.Limit, pending, d.Advice)
			}
			pause = min(pause, left)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		case <-d.Hint:
		case <-time.After(pause):
		}
	}
}
