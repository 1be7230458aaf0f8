package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/vmferry/vmferry/api"
)

const queryTimeout = 10 * time.Second

// Status returns a run's status. That of a closed run needs no worker.
func (c *Client) Status(ctx context.Context, run Run) (api.ImportStatus, error) {
	d, err := c.describe(ctx, run.WorkflowID, "")
	if err != nil {
		return api.ImportStatus{}, err
	}
	if d == nil {
		return api.ImportStatus{}, notFound(run.WorkflowID)
	}
	if run.RunID = cmp.Or(run.RunID, runOf(d).RunID); !open(d) || runOf(d) != run {
		return c.closedStatus(ctx, run, d)
	}
	status, err := query[api.ImportStatus](ctx, c, run.WorkflowID, d.GetWorkflowExecutionInfo().GetExecution().GetRunId())
	if err != nil {
		return status, err
	}
	// The running activity knows more, and sooner, than the workflow.
	for _, pending := range d.GetPendingActivities() {
		var beat api.Heartbeat
		abandoned := pending.GetState() == enumspb.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED
		if status.Phase.Ended() || abandoned || converter.GetDefaultDataConverter().FromPayloads(pending.GetHeartbeatDetails(), &beat) != nil {
			continue
		}
		if status.Phase != api.PhaseAwaitingCutover && status.Phase != api.PhaseNeedsAttention {
			status.WaitingFor = cmp.Or(beat.WaitingFor, status.WaitingFor)
		}
		if beat.Progress != nil && (status.Phase == api.PhaseCopying || status.Phase == api.PhasePrecopying) &&
			(status.Progress == nil || beat.Progress.Bytes > status.Progress.Bytes) {
			status.Progress = beat.Progress
		}
	}
	return status, nil
}

// closedStatus is given the latest run of the id, which may be another.
func (c *Client) closedStatus(ctx context.Context, run Run, latest *description) (api.ImportStatus, error) {
	terminated := api.Errorf(api.CodeTerminated, "The workflow was terminated or timed out, so nothing was undone and the source may be off. Run `vmferry recover` on the import.")
	status, err := outcome(ctx, c, lastOf(run, latest), api.ImportStatus{ID: run.WorkflowID, Phase: api.PhaseFailed, Error: terminated})
	if err != nil || runOf(latest) != run {
		return status, err
	}
	if status.EndedAt = latest.GetWorkflowExecutionInfo().GetCloseTime().AsTime(); status.Error == terminated {
		// It left no status, but a worker that is at hand can still say which VM it was for.
		briefly, cancel := context.WithTimeout(ctx, queryTimeout/5)
		defer cancel()
		if last, err := query[api.ImportStatus](briefly, c, run.WorkflowID, latest.GetWorkflowExecutionInfo().GetExecution().GetRunId()); err == nil {
			status.Source, status.Target = last.Source, last.Target
		}
	}
	return status, nil
}

// lastOf names the last run of a workflow, if the latest of its id is that. A reset terminates the first run, and leaves no link from it.
func lastOf(run Run, latest *description) Run {
	if runOf(latest).RunID == run.RunID {
		run.RunID = latest.GetWorkflowExecutionInfo().GetExecution().GetRunId()
	}
	return run
}

func query[T any](ctx context.Context, c *Client, id, runID string) (status T, err error) {
	limited, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	answer, err := c.temporal.QueryWorkflow(limited, id, runID, api.QueryStatus)
	_, noPoller := errors.AsType[*serviceerror.FailedPrecondition](err)
	_, late := errors.AsType[*serviceerror.DeadlineExceeded](err)
	if ctx.Err() == nil && (noPoller || late || errors.Is(err, context.DeadlineExceeded)) {
		return status, ErrNoWorker
	}
	if err != nil {
		return status, fmt.Errorf("query %s: %w", id, err)
	}
	err = answer.Get(&status)
	return status, err
}

// outcome reads the status that a closed run left in its result or its error. A terminated run leaves none.
func outcome[T any](ctx context.Context, c *Client, run Run, terminated T) (status T, err error) {
	err = c.temporal.GetWorkflow(ctx, run.WorkflowID, run.RunID).Get(ctx, &status)
	if _, expired := errors.AsType[*serviceerror.NotFound](err); expired {
		return status, notFound(run.WorkflowID)
	}
	if _, closed := errors.AsType[*temporal.WorkflowExecutionError](err); !closed {
		return status, err
	}
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok && failed.Details(&status) == nil {
		return status, nil
	}
	if canceled, ok := errors.AsType[*temporal.CanceledError](err); ok && canceled.Details(&status) == nil {
		return status, nil
	}
	return terminated, nil
}
