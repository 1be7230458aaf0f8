package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

func (r *run) direct() bool { return r.Status.Engine == api.EngineDirect }

// plan readies the engine for a copy, as a new attempt, and sets CopyKey.
func (r *run) plan(ctx workflow.Context) *api.Error {
	if r.direct() {
		var prepared activities.Prepared
		failure := r.do(ctx, stepPrepareDisks, r.Ref, &prepared)
		r.CopyKey = prepared.CopyKey
		return failure
	}
	if failure := r.do(ctx, stepProviders, r.Ref, &r.Provider); failure != nil {
		return failure
	}
	r.Attempt++
	if failure := r.do(ctx, stepPlan, r.planInput(), &r.CopyKey); failure != nil {
		return failure
	}
	return r.validate(ctx)
}

func (r *run) planInput() activities.PlanInput {
	return activities.PlanInput{AttemptRef: r.attemptRef(), Provider: r.Provider}
}

func (r *run) validate(ctx workflow.Context) *api.Error {
	if r.direct() {
		return r.do(ctx, stepPrepareDisks, r.Ref, nil)
	}
	return r.do(ctx, stepValidate, activities.ValidationInput{AttemptRef: r.attemptRef(), SourceOff: r.stage == cuttingOver}, nil)
}

func (r *run) dropPlan(ctx workflow.Context) *api.Error {
	r.CopyKey, r.Status.Progress, r.Status.Precopy = "", nil, nil
	if r.direct() {
		// Its VMDisks stay: some may be finished, and planning again replaces those that no longer fit.
		return nil
	}
	return r.do(ctx, stepDeleteTransfer, r.Ref, nil)
}

// finalCopy copies the stopped source.
func (r *run) finalCopy(ctx workflow.Context) *api.Error {
	if failure := r.prepare(ctx); failure != nil {
		return failure
	}
	if r.direct() {
		var sent activities.Sent
		failure := r.do(ctx, stepCopyDisks, r.Ref, &sent)
		r.Status.Progress, r.Status.Checksums = sent.Progress, sent.Checksums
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
