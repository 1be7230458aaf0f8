package workflows

import (
	"encoding/json"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

var (
	stepBeginRetirement = step{do.BeginRetirement, "Lock the record", "", quick, api.CodeStepFailed}
	stepQuarantine      = step{do.QuarantineSource, "Quarantine the source", "", quick, api.CodeStepFailed}
	stepDestroy         = step{do.DestroySource, "Destroy the source", "", quick, api.CodeStepFailed}
	stepEndRetirement   = step{do.EndRetirement, "Unlock the record", "", quick, api.CodeStepFailed}
)

// retire is the Retire workflow. It does not insist, because a rollback waits for it and it can always be run again.
func (w definitions) retire(root workflow.Context, input json.RawMessage) (result api.Retired, err error) {
	in := activities.RetireInput{Ref: activities.Ref{Run: workflow.GetInfo(root).FirstRunID}}
	failure := read(input, &in.Input)
	if failure == nil {
		failure = execute(root, w.Timing, stepFindRecord, in.Input.ImportRef, &in.Record)
	}
	if failure == nil {
		failure = w.retireSource(root, in)
		ctx, _ := workflow.NewDisconnectedContext(root)
		if unlocking := execute(ctx, w.Timing, stepEndRetirement, in.Ref, &result); failure == nil {
			failure = unlocking
		}
	}
	if failure != nil {
		return api.Retired{}, temporal.NewNonRetryableApplicationError(failure.Message, string(failure.Code), nil)
	}
	result.Message = "The source is in quarantine as " + result.Retirement.Name + ", with its network adapters disconnected. A rollback undoes that."
	if !result.Retirement.DestroyedAt.IsZero() {
		result.Message = "The source has been destroyed. The target is the only copy."
	}
	return result, nil
}

func (w definitions) retireSource(ctx workflow.Context, in activities.RetireInput) *api.Error {
	if failure := execute(ctx, w.Timing, stepBeginRetirement, in, nil); failure != nil {
		return failure
	}
	if failure := execute(ctx, w.Timing, stepQuarantine, in, nil); failure != nil || !in.Input.Destroy {
		return failure
	}
	return execute(ctx, w.Timing, stepDestroy, in, nil)
}
