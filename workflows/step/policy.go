package step

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/timing"
)

// Policy is a named set of timeouts and retries.
type Policy int

const (
	// Quick is for a few requests. A cancel waits for it, so that undoing never races a write.
	Quick Policy = iota
	// Converging is for a step that writes and waits, up to a deadline of its own.
	Converging
	// Streaming is Converging for a step that cannot be resumed, and so must outlast a break between its worker and Temporal.
	Streaming
	// Watching is for a step that only waits, and can be abandoned.
	Watching
	// Brief is for a step that the source's restore must not wait long for.
	Brief
	// Relentless never gives up, whatever the error, and adds nothing to the history as it retries.
	Relentless
	// External is for a step that a program outside the worker heartbeats and completes. It is tried once.
	External
)

// Retries are bounded by count and not by time, so that a worker that was down for an hour fails nothing.
const (
	QuickAttempts = 15
	waitAttempts  = 30
	briefAttempts = 3
)

// longestWait is a backstop. Heartbeats find a dead worker, and each wait has its own deadline.
const longestWait = 30 * 24 * time.Hour

func (p Policy) options(t timing.Timing) workflow.ActivityOptions {
	options := workflow.ActivityOptions{
		TaskQueue: activities.WaitQueue, StartToCloseTimeout: longestWait, HeartbeatTimeout: t.Heartbeat, WaitForCancellation: true,
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval: t.Retry, MaximumInterval: 20 * t.Retry, MaximumAttempts: waitAttempts,
			NonRetryableErrorTypes: []string{activities.Permanent},
		},
	}
	switch p {
	case Quick:
		options.TaskQueue, options.StartToCloseTimeout, options.RetryPolicy.MaximumAttempts = api.TaskQueue, 2*t.Step, QuickAttempts
	case Converging:
	case Streaming:
		options.HeartbeatTimeout = t.CopyHeartbeat
	case Watching:
		options.WaitForCancellation = false
	case Brief:
		options.RetryPolicy.MaximumAttempts = briefAttempts
	case Relentless:
		options.RetryPolicy.MaximumAttempts, options.RetryPolicy.NonRetryableErrorTypes = 0, nil
	case External:
		options.HeartbeatTimeout, options.WaitForCancellation, options.RetryPolicy = t.Abandon, false, &temporal.RetryPolicy{MaximumAttempts: 1}
	}
	return options
}
