package goback

import (
	"context"
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/recovery"
)

// readPast asks Temporal how far a workflow that has ended really got. It goes by the names of the steps, and reads no payload.
func readPast(ctx context.Context, run *execution.Run, holder *record.Holder) (recovery.Past, error) {
	if holder == nil || holder.Namespace != run.Holder.Namespace {
		return recovery.Past{}, nil
	}
	past, err := readRuns(ctx, *holder)
	if _, expired := errors.AsType[*serviceerror.NotFound](err); expired {
		return recovery.Past{}, nil
	}
	if err != nil {
		return past, fmt.Errorf("read the history of workflow %s: %w", holder.WorkflowID, err)
	}
	return past, nil
}

// readRuns reads the holder's last run. If a later import has taken its id, that is found by following its continuations.
func readRuns(ctx context.Context, holder record.Holder) (recovery.Past, error) {
	temporal, runID := activity.GetClient(ctx), holder.FirstRunID
	described, err := temporal.DescribeWorkflow(ctx, holder.WorkflowID, "")
	if err != nil {
		return recovery.Past{}, err
	}
	if latest := described.RawResponse.GetWorkflowExecutionInfo(); latest.GetFirstRunId() == holder.FirstRunID {
		runID = latest.GetExecution().GetRunId()
	}
	reader := pastReader{Past: recovery.Past{Known: true}, nextRun: runID}
	for reader.nextRun != "" {
		events := temporal.GetWorkflowHistory(ctx, holder.WorkflowID, reader.nextRun, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		reader.nextRun, reader.steps = "", map[int64]string{}
		for events.HasNext() {
			event, err := events.Next()
			if err != nil {
				return recovery.Past{}, err
			}
			reader.read(event)
		}
	}
	return reader.Past, nil
}

type pastReader struct {
	recovery.Past
	nextRun string
	// closing is true once it has begun to close its record.
	closing bool
	// steps has the name of each step, by the event that scheduled it.
	steps map[int64]string
}

func (r *pastReader) read(event *historypb.HistoryEvent) {
	at := event.GetEventTime().AsTime()
	switch event.GetEventType() {
	case enumspb.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
		r.steps[event.GetEventId()] = event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName()
		r.began(r.steps[event.GetEventId()], at)
	case enumspb.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
		r.completed(r.steps[event.GetActivityTaskCompletedEventAttributes().GetScheduledEventId()], at)
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW:
		r.nextRun = event.GetWorkflowExecutionContinuedAsNewEventAttributes().GetNewExecutionRunId()
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED:
		r.Closed = r.closing
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED:
		r.Closed, r.Ended = r.closing, api.PhaseCanceled
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED:
		r.Closed, r.Ended = r.closing, api.PhaseFailed
	default:
	}
}

func (r *pastReader) began(step string, at time.Time) {
	switch step {
	case activities.DeleteTarget.Name:
		r.MadeInstance = false
	case activities.Close.Name:
		r.closing = true
	case activities.RequestShutdown.Name:
		r.ShutdownAt = at
	case activities.StartTarget.Name, activities.VerifyTarget.Name:
		r.committed(at)
	case activities.HaltTarget.Name:
		r.committed(at)
		r.RollingBack = true
	}
}

func (r *pastReader) completed(step string, at time.Time) {
	switch step {
	case activities.Commit.Name, activities.CommitUpload.Name, activities.KeepOnlyCopy.Name:
		r.committed(at)
	case activities.CreateInstance.Name:
		r.MadeInstance = true
	case activities.RestoreSource.Name:
		r.ShutdownAt = time.Time{}
	}
}

func (r *pastReader) committed(at time.Time) {
	if r.CommittedAt.IsZero() {
		r.CommittedAt = at
	}
}
