package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
)

// maxTransfers bounds the tries at a copy that fails.
const maxTransfers = 3

// transfer ends with the source off and its disks copied. A failed copy is tried again with a new Plan.
func (r *run) transfer(ctx workflow.Context) *api.Error {
	for {
		failure := r.cutOver(ctx)
		if failure == nil {
			failure = r.finalCopy(ctx)
		}
		if failure == nil || failure.Code != api.CodeTransferFailed {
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

// prepare makes sure of a validated Plan and, for a warm import, a first copy.
func (r *run) prepare(ctx workflow.Context) *api.Error {
	if r.PlanKey != "" {
		return nil
	}
	if r.stage == beforeCutover {
		r.enter(ctx, api.PhasePreparing)
	}
	if failure := r.plan(ctx); failure != nil || !r.Input.Warm {
		return failure
	}
	r.enter(ctx, api.PhasePrecopying)
	if failure := r.do(ctx, stepPrecopy, r.attemptRef(), nil); failure != nil {
		return failure
	}
	return r.followCopy(ctx, true)
}
