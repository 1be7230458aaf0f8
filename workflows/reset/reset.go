// Package reset notices `temporal workflow reset`, which winds a workflow back and leaves vCenter and the cluster as they are.
// A run that went on from there would wait for an approval with its source off, or repeat an old one.
package reset

import (
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/workflows/version"
)

// Guard runs a workflow. In a run that a reset has made, it returns the error of instead at the first moment after the reset.
func Guard[Out any](ctx workflow.Context, run func(workflow.Context) (Out, error), instead func(workflow.Context) (Out, error)) (out Out, err error) {
	info := workflow.GetInfo(ctx)
	if info.OriginalRunID == "" || info.OriginalRunID == info.WorkflowExecution.RunID {
		return run(ctx)
	}

	// The history from before the reset must still be replayed.
	ended := false
	workflow.Go(ctx, func(ctx workflow.Context) {
		out, err = run(ctx)
		ended = true
	})
	uncancelable, _ := workflow.NewDisconnectedContext(ctx)
	afterReset := version.Change{ID: "reset"}
	for !ended {
		task := info.GetCurrentHistoryLength()
		if afterReset.Applies(ctx) {
			return instead(ctx)
		}
		_ = workflow.Await(uncancelable, func() bool { return ended || info.GetCurrentHistoryLength() != task }) // nothing cancels it
	}
	return out, err
}
