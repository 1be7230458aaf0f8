package workflows

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/workflows/reset"
	"github.com/vmferry/vmferry/workflows/step"
)

// What each workflow does in place of going on after a reset.

// recoverOwn goes on as Recover, which finishes the workflow's import if it has committed and undoes it if not.
func recoverOwn(ctx workflow.Context) (api.ImportStatus, error) {
	return api.ImportStatus{}, workflow.NewContinueAsNewError(ctx, api.WorkflowRecover, api.ImportRef{ID: workflow.GetInfo(ctx).WorkflowExecution.ID}, true)
}

// recoverNamed is recoverOwn for a workflow whose input names the import.
func recoverNamed(ctx workflow.Context, input json.RawMessage) (api.ImportStatus, error) {
	return api.ImportStatus{}, workflow.NewContinueAsNewError(ctx, api.WorkflowRecover, input, true)
}

// refusingReset fails a workflow that has no source of its own to put back.
func refusingReset[Out any](run func(workflow.Context, json.RawMessage) (Out, error), advice string) func(workflow.Context, json.RawMessage) (Out, error) {
	return func(ctx workflow.Context, input json.RawMessage) (Out, error) {
		return reset.Guard(ctx, with(run, input), func(ctx workflow.Context) (none Out, err error) {
			cause := api.Errorf(api.CodeWorkflowReset, "The workflow was reset, so its history no longer says what has been done, and it cannot go on. %s", advice)
			return none, step.AsError(cause, api.WaveStatus{ID: workflow.GetInfo(ctx).WorkflowExecution.ID, Phase: api.PhaseFailed, Error: cause})
		})
	}
}

func with[Out any](run func(workflow.Context, json.RawMessage) (Out, error), input json.RawMessage) func(workflow.Context) (Out, error) {
	return func(ctx workflow.Context) (Out, error) { return run(ctx, input) }
}
