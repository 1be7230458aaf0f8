package execution

import (
	"context"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/internal/rules/timing"
)

// Pulse is how an activity keeps in touch with Temporal. A cancel arrives only in the reply to a heartbeat, and Temporal Cloud bills each one.
type Pulse int

const (
	// Brisk beats every second.
	Brisk Pulse = iota
	// Idle is for a wait of days that only reads, and whose workflow goes on without it after a cancel. Under step.Step.Idle it beats seldom.
	Idle
	// IdleUntilCanceled is Idle for a wait that writes, so that its workflow must see it end. It looks for a cancel
	// in its workflow's description, which is not billed, and beats at once when there is one.
	IdleUntilCanceled
)

// keepInTouch sends heartbeats until ctx ends.
func (r *Run) keepInTouch(ctx context.Context, pulse Pulse) {
	heart{
		timing: r.Timing, pulse: pulse, timeout: activity.GetInfo(ctx).HeartbeatTimeout,
		beat:   func() { activity.RecordHeartbeat(ctx, r.beat.Load()) },
		wanted: func() bool { return r.stillWanted(ctx) },
	}.run(ctx)
}

// heart times the heartbeats of one attempt.
type heart struct {
	timing  timing.Timing
	pulse   Pulse
	timeout time.Duration
	beat    func()
	wanted  func() bool
}

func (h heart) run(ctx context.Context) {
	every := min(time.Second, h.timing.Heartbeat/8)
	// The first beat is always early, because it says what is awaited.
	due := time.NewTimer(every)
	var looks <-chan time.Time
	// A wait that an earlier release began has the short timeout, whatever its pulse.
	if h.pulse != Brisk && h.timeout > h.timing.Heartbeat {
		// With a little under half of the timeout, one heartbeat may be lost.
		every = h.timeout * 9 / 20
		if h.pulse == IdleUntilCanceled {
			looks = time.Tick(3 * h.timing.Retry)
		}
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-due.C:
		case <-looks:
			if h.wanted() {
				continue
			}
		}
		due.Reset(every)
		h.beat()
	}
}

// stillWanted is false once this attempt has been canceled or given up on, or its workflow has ended.
func (r *Run) stillWanted(ctx context.Context) bool {
	info := activity.GetInfo(ctx)
	limited, cancel := context.WithTimeout(ctx, r.Timing.Heartbeat)
	defer cancel()
	described, err := activity.GetClient(ctx).DescribeWorkflow(limited, info.WorkflowExecution.ID, info.WorkflowExecution.RunID)
	if err != nil {
		return true // the next heartbeat will tell
	}
	running := described.RawResponse.GetWorkflowExecutionInfo().GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
	return running && slices.ContainsFunc(described.RawResponse.GetPendingActivities(), func(pending *workflowpb.PendingActivityInfo) bool {
		return pending.GetActivityId() == info.ActivityID && pending.GetAttempt() == info.Attempt && pending.GetState() == enumspb.PENDING_ACTIVITY_STATE_STARTED
	})
}
