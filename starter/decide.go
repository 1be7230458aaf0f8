package starter

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/vmferry/vmferry/api"
)

// Decide sends an open import one of the decisions named in package api, such
// as api.SignalCutover, and returns its answer. A refusal is an *api.Error.
func (c *Client) Decide(ctx context.Context, run Run, name string, d api.Decision) (api.ImportStatus, error) {
	return decide[api.ImportStatus](ctx, c, run, name, d)
}

func decide[T any](ctx context.Context, c *Client, run Run, name string, d api.Decision) (status T, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	// Naming the first run keeps a slow request from reaching a later import with the same id.
	handle, err := c.temporal.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID: run.WorkflowID, FirstExecutionRunID: run.RunID, UpdateName: name, Args: []any{d}, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = handle.Get(ctx, &status)
	}
	if _, closed := errors.AsType[*serviceerror.NotFound](err); closed {
		return status, api.Errorf(api.CodeRefused, "It is too late: %s has ended.", run.WorkflowID)
	}
	if _, silent := errors.AsType[*client.WorkflowUpdateServiceTimeoutOrCanceledError](err); silent && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return status, fmt.Errorf("%w; the %s may yet be taken when one starts, so check the status then", ErrNoWorker, name)
	}
	return status, explain(err)
}

// DecideWave is Decide for a wave, which also takes api.SignalPause, api.SignalResume and api.SignalDefer.
func (c *Client) DecideWave(ctx context.Context, run Run, name string, d api.Decision) (api.WaveStatus, error) {
	return decide[api.WaveStatus](ctx, c, run, name, d)
}
