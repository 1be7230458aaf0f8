package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

// maxTransfers bounds the tries at a copy that fails.
const maxTransfers = 3

// transfer ends with the source off and its disks copied. A failed copy is tried again with a new Plan.
func (r *run) transfer(ctx workflow.Context) *api.Error {
	for {
		failure := r.cutOver(ctx)
		if failure == nil {
			failure = r.timedFinalCopy(ctx)
		}
		// An app cannot stay down while one member makes its first copy again.
		if failure == nil || failure.Code != api.CodeTransferFailed || r.Input.Warm && r.appIsDown() {
			return failure
		}
		if r.Failures++; r.Failures == maxTransfers {
			return api.Errorf(failure.Code, "%s It was tried %d times.", failure.Message, maxTransfers)
		}
		r.notice(ctx, "Try %d of %d failed, and the copy starts again. %s", r.Failures, maxTransfers, failure.Message)
		// Starting again means a whole copy, which a warm import must not make with the source off.
		if r.Input.Warm && r.stage == cuttingOver {
			// Deleting the transfer, below, repeats this and reports its failure.
			_ = r.do(ctx, stepStopTransfer, r.Ref, nil)
			if r.Input.Cutover != api.CutoverAuto {
				r.spendApproval(ctx)
			}
			r.resumeSource(ctx)
		}
		if failure := r.dropPlan(ctx); failure != nil {
			return failure
		}
	}
}

func (r *run) timedFinalCopy(ctx workflow.Context) *api.Error {
	began := workflow.Now(ctx)
	failure := r.finalCopy(ctx)
	if failure == nil && r.Input.Warm {
		r.releaseSlots(ctx, schedule.Sample{})
	} else if failure == nil {
		r.endWholeCopy(ctx, began)
	}
	return failure
}

// prepare makes sure of a validated Plan and, for a warm import, a first copy.
func (r *run) prepare(ctx workflow.Context) *api.Error {
	if r.CopyKey != "" {
		return nil
	}
	if r.stage == beforeCutover {
		r.enter(ctx, api.PhasePreparing)
	}
	if r.Input.Warm {
		return r.precopy(ctx)
	}
	return r.plan(ctx)
}

// precopy holds slots only until the first copy is done. Forklift's refreshes are outside our limits.
func (r *run) precopy(ctx workflow.Context) *api.Error {
	for _, step := range []func(workflow.Context) *api.Error{r.awaitAdmission, r.slotsForPrecopy, r.plan} {
		if failure := step(ctx); failure != nil {
			return failure
		}
	}
	r.enter(ctx, api.PhasePrecopying)
	began := workflow.Now(ctx)
	if failure := r.do(ctx, stepPrecopy, r.attemptRef(), nil); failure != nil {
		return failure
	}
	if failure := r.followCopy(ctx, true); failure != nil {
		return failure
	}
	r.endWholeCopy(ctx, began)
	return nil
}
