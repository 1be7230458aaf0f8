package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/vmferry/vmferry/api"
)

const queryTimeout = 10 * time.Second

type description = workflowservice.DescribeWorkflowExecutionResponse

func open(d *description) bool {
	return d.GetWorkflowExecutionInfo().GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
}

func runOf(d *description) Run {
	info := d.GetWorkflowExecutionInfo()
	return Run{WorkflowID: info.GetExecution().GetWorkflowId(), RunID: info.GetFirstRunId(), Wave: isWave(info.GetType().GetName())}
}

func isWave(workflow string) bool {
	return workflow == api.WorkflowWave || workflow == api.WorkflowRollbackApp
}

// describe returns nil for a workflow that Temporal does not know, or that is not vmferry's.
func (c *Client) describe(ctx context.Context, id, runID string) (*description, error) {
	d, err := c.temporal.DescribeWorkflow(ctx, id, runID)
	if _, unknown := errors.AsType[*serviceerror.NotFound](err); unknown {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look up %s: %w", id, err)
	}
	switch d.RawResponse.GetWorkflowExecutionInfo().GetType().GetName() {
	case api.WorkflowImportVM, api.WorkflowRollback, api.WorkflowRecover, api.WorkflowUpload, api.WorkflowWave, api.WorkflowRollbackApp:
		return d.RawResponse, nil
	}
	return nil, nil
}

// find returns the workflow with the last word on an import: itself, or a later
// rollback or recovery that is under way or did its job.
func (c *Client) find(ctx context.Context, id string) (*description, error) {
	latest, err := c.describe(ctx, id, "")
	if err != nil || latest != nil && open(latest) {
		return latest, err
	}
	for _, workflow := range []string{api.WorkflowRecover, api.WorkflowRollback} {
		sequel, err := c.describe(ctx, api.SequelID(workflow, id), "")
		if err != nil {
			return nil, err
		}
		if sequel != nil && sequel.GetWorkflowExecutionInfo().GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_FAILED && startOf(sequel).After(startOf(latest)) {
			latest = sequel
		}
	}
	return latest, nil
}

// Find returns a wave, the latest wave of a schedule, or the workflow that has the last word on an import.
func (c *Client) Find(ctx context.Context, id string) (Run, error) {
	found, err := c.find(ctx, id)
	if err == nil && (found == nil || runOf(found).Wave && !open(found)) {
		// A wave that was started by hand and a schedule's may share a name.
		if fired := c.lastFired(ctx, id); startOf(fired).After(startOf(found)) {
			found = fired
		}
	}
	if err == nil && found == nil {
		err = notFound(id)
	}
	return runOf(found), err
}

func startOf(d *description) time.Time { return d.GetWorkflowExecutionInfo().GetStartTime().AsTime() }

func notFound(id string) error {
	return api.Errorf(api.CodeImportNotFound, "Temporal has no import or wave %q. List the ones that it has with `vmferry status`.", id)
}

// Status returns a run's status. That of a closed run needs no worker.
func (c *Client) Status(ctx context.Context, run Run) (api.ImportStatus, error) {
	d, err := c.describe(ctx, run.WorkflowID, "")
	if err != nil {
		return api.ImportStatus{}, err
	}
	if d == nil {
		return api.ImportStatus{}, notFound(run.WorkflowID)
	}
	if !open(d) || runOf(d) != run {
		return outcome(ctx, c, run, api.ImportStatus{ID: run.WorkflowID, Phase: api.PhaseFailed, Error: api.Errorf(api.CodeTerminated,
			"The workflow was terminated or timed out, so nothing was undone and the source may be off. Run `vmferry recover` on the import.")})
	}
	status, err := query[api.ImportStatus](ctx, c, run.WorkflowID, d.GetWorkflowExecutionInfo().GetExecution().GetRunId())
	if err != nil {
		return status, err
	}
	// The running activity knows more, and sooner, than the workflow.
	for _, pending := range d.GetPendingActivities() {
		var beat api.Heartbeat
		if status.Phase.Ended() || converter.GetDefaultDataConverter().FromPayloads(pending.GetHeartbeatDetails(), &beat) != nil {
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

// ListImports returns the ids of the imports that Temporal knows, open ones first and
// then the latest, up to limit.
func (c *Client) ListImports(ctx context.Context, limit int) ([]string, error) {
	return c.list(ctx, fmt.Sprintf("WorkflowType IN (%q, %q)", api.WorkflowImportVM, api.WorkflowUpload), limit)
}

func (c *Client) list(ctx context.Context, filter string, limit int) ([]string, error) {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: filter}
	var ids []string
	seen := map[string]bool{}
	for {
		page, err := c.temporal.ListWorkflow(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("list workflows: %w", err)
		}
		for _, execution := range page.GetExecutions() {
			if id := execution.GetExecution().GetWorkflowId(); !seen[id] && len(ids) < limit {
				ids, seen[id] = append(ids, id), true
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 || len(ids) >= limit {
			return ids, nil
		}
	}
}
