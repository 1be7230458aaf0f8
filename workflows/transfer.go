package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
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
	if failure := r.do(ctx, stepProviders, r.Ref, &r.Provider); failure != nil {
		return failure
	}
	r.Attempt++
	if failure := r.do(ctx, stepPlan, r.planInput(), &r.PlanKey); failure != nil {
		return failure
	}
	if failure := r.validate(ctx); failure != nil || !r.Input.Warm {
		return failure
	}
	r.enter(ctx, api.PhasePrecopying)
	if failure := r.do(ctx, stepPrecopy, r.attemptRef(), nil); failure != nil {
		return failure
	}
	return r.followCopy(ctx, true)
}

func (r *run) planInput() activities.PlanInput {
	return activities.PlanInput{AttemptRef: r.attemptRef(), Provider: r.Provider}
}

func (r *run) validate(ctx workflow.Context) *api.Error {
	return r.do(ctx, stepValidate, activities.ValidationInput{AttemptRef: r.attemptRef(), SourceOff: r.stage == cuttingOver}, nil)
}

func (r *run) dropPlan(ctx workflow.Context) *api.Error {
	r.PlanKey, r.Status.Progress, r.Status.Precopy = "", nil, nil
	return r.do(ctx, stepDeleteTransfer, r.Ref, nil)
}

// finalCopy copies the stopped source.
func (r *run) finalCopy(ctx workflow.Context) *api.Error {
	if failure := r.prepare(ctx); failure != nil {
		return failure
	}
	// Forklift does not validate a running VM without Tools, so a forced stop validates again.
	if r.Input.ForceStopAfter != "" && !r.Input.Warm {
		if failure := r.validate(ctx); failure != nil {
			return failure
		}
	}
	r.Status.Progress = nil
	if failure := r.do(ctx, stepStartCopy, r.planInput(), nil); failure != nil {
		return failure
	}
	return r.followCopy(ctx, false)
}

func (r *run) followCopy(ctx workflow.Context, first bool) *api.Error {
	for {
		var copied activities.Copied
		if failure := r.do(ctx, stepCopy, r.copyInput(first), &copied); failure != nil {
			return failure
		}
		if r.learnCopy(ctx, copied); copied.Done {
			return nil
		}
	}
}

func (r *run) copyInput(first bool) activities.CopyInput {
	return activities.CopyInput{AttemptRef: r.attemptRef(), First: first, Known: activities.Copied{Progress: r.Status.Progress, Precopy: r.Status.Precopy}}
}

func (r *run) learnCopy(ctx workflow.Context, copied activities.Copied) {
	r.Status.Progress, r.Status.Precopy = copied.Progress, copied.Precopy
	r.show(ctx)
}
