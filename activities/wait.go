package activities

import (
	"cmp"
	"context"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/k8sclient"
)

// deadline describes a wait.
type deadline struct {
	// limit is zero where the check keeps its own time.
	limit time.Duration
	// code and advice make the error when the limit passes.
	code   api.Code
	advice string
	// watches wake the wait.
	watches []k8sclient.Watch
	// hint wakes it too, for a change outside the cluster.
	hint <-chan struct{}
	// Without either, or if they miss a change, it reads again at growing intervals of at most every.
	every time.Duration
}

// wait calls check until it returns "". Any other text says what is awaited.
// A passing error is waited out like any other delay.
func (j *job) wait(ctx context.Context, d deadline, check func() (pending string, err error)) error {
	changed, stop := j.Kube.Subscribe(d.watches...)
	defer stop()
	began, pause, failures := time.Now(), 50*time.Millisecond, 0
	var counted time.Time
	if d.watches != nil || d.hint != nil {
		pause = j.Timing.Retry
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
			if failures == 0 || time.Since(counted) >= j.Timing.Retry {
				failures, counted = failures+1, time.Now()
			}
			if coded := j.permanent(err, failures); coded != nil {
				return coded
			}
			pending = "this error to pass: " + err.Error()
			pause = max(pause, j.Timing.Retry)
		default:
			failures = 0
		}
		j.report(func(beat *api.Heartbeat) { beat.WaitingFor = j.scrub(pending) })
		pause = min(pause*3/2, cmp.Or(d.every, 10*j.Timing.Retry))
		if d.limit > 0 {
			left := d.limit - time.Since(began)
			if left <= 0 {
				return api.Errorf(d.code, "Waited %s for %s. %s", d.limit, pending, d.advice)
			}
			pause = min(pause, left)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		case <-d.hint:
		case <-time.After(pause):
		}
	}
}

func (j *job) report(change func(*api.Heartbeat)) {
	beat := *j.beat.Load()
	change(&beat)
	j.beat.Store(&beat)
}
