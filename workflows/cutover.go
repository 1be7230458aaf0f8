package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

// errHistoryFull asks for the workflow to continue as new. It is compared by identity.
var errHistoryFull = &api.Error{}

// maxHistory is where a waiting import starts a new history, well below Temporal's own suggestion.
const maxHistory = 1000

// cutOver returns once the source is off, with the transfer ready. Every turn
// of its loop starts from what is true now, because weeks may pass in one.
func (r *run) cutOver(ctx workflow.Context) *api.Error {
	for r.stage == beforeCutover {
		if failure := r.prepare(ctx); failure != nil {
			return failure
		}
		if failure := r.awaitConsent(ctx); failure != nil {
			return failure
		}
		if r.PlanKey == "" {
			continue
		}
		failure := r.recheck(ctx)
		if r.receive(ctx); failure == nil && r.PlanKey != "" && r.consents(ctx) {
			failure = r.shutDown(ctx)
		}
		if failure != nil && r.keepsCopy(failure) {
			failure = r.postpone(ctx, failure)
		}
		if failure != nil {
			return failure
		}
	}
	return nil
}

// consents reports whether the source may be shut down now.
func (r *run) consents(ctx workflow.Context) bool {
	now, approval := workflow.Now(ctx), r.Status.Approval
	if approval != nil && !approval.Expires.IsZero() && !now.Before(approval.Expires) {
		r.Status.Approval = nil
		r.notice(ctx, "The approval expired at %s before the cutover could begin.", api.FormatTime(approval.Expires))
	}
	if r.Status.Approval == nil {
		return !r.Running
	}
	return !now.Before(approval.At)
}

// awaitConsent waits on timers and signals, which cost nothing. It may return
// with no Plan, which its caller then makes.
func (r *run) awaitConsent(ctx workflow.Context) *api.Error {
	if r.consents(ctx) {
		return nil
	}
	r.enter(ctx, api.PhaseAwaitingCutover)
	watch, stopWatching := workflow.WithCancel(ctx)
	defer stopWatching()
	var refresh workflow.Future
	// An idle Plan logs in to vCenter every three seconds, so it is not kept for long.
	idleAt, lead := workflow.Now(ctx).Add(r.timing.IdlePlan), r.timing.IdlePlan/3
	for !r.consents(ctx) {
		now, approval := workflow.Now(ctx), r.Status.Approval
		var wakeAt time.Time
		r.waitFor(ctx, "approval of the cutover")
		if approval != nil {
			wakeAt = approval.At
			r.waitFor(ctx, "the approved time, "+api.FormatTime(approval.At))
		}
		soon := approval != nil && !now.Before(approval.At.Add(-lead))
		switch {
		case r.historyFull(ctx):
			if r.receive(ctx); ctx.Err() == nil {
				return errHistoryFull
			}
		case r.Input.Warm && refresh == nil:
			refresh = begin(watch, r.timing, stepRefresh, r.copyInput(false))
		case r.Input.Warm:
		case r.PlanKey == "" && soon:
			return nil
		case r.PlanKey == "" && approval != nil:
			wakeAt = approval.At.Add(-lead)
		case r.PlanKey == "" || soon:
		case !now.Before(idleAt):
			if failure := r.dropPlan(ctx); failure != nil {
				return failure
			}
			continue
		case approval == nil || idleAt.Before(wakeAt):
			wakeAt = idleAt
		}
		refreshed := func() bool { return refresh != nil && refresh.IsReady() }
		if failure := sleep(ctx, wakeAt, func() bool { return r.Status.Approval != approval || refreshed() || r.historyFull(ctx) }); failure != nil {
			return failure
		}
		if refreshed() {
			var copied activities.Copied
			if failure := stepRefresh.failure(refresh.Get(ctx, &copied)); failure != nil {
				return failure
			}
			r.learnCopy(ctx, copied)
			refresh = nil
		}
	}
	return nil
}

func (r *run) historyFull(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	return info.GetContinueAsNewSuggested() || info.GetCurrentHistoryLength() > maxHistory
}

// sleep waits for a condition, or until a time that is not zero.
func sleep(ctx workflow.Context, until time.Time, condition func() bool) *api.Error {
	var err error
	if until.IsZero() {
		err = workflow.Await(ctx, condition)
	} else {
		timer, stop := workflow.WithCancel(ctx)
		defer stop()
		_, err = workflow.AwaitWithOptions(timer, workflow.AwaitOptions{
			Timeout: until.Sub(workflow.Now(ctx)), TimerOptions: workflow.TimerOptions{Summary: "Wait for the cutover"},
		}, condition)
	}
	if err != nil || ctx.Err() != nil {
		return canceled()
	}
	return nil
}

// recheck repeats the preflight, and drops a Plan that no longer fits the VM.
func (r *run) recheck(ctx workflow.Context) *api.Error {
	if r.Input.Warm {
		r.enter(ctx, api.PhaseAwaitingCutover)
		var copied activities.Copied
		if failure := r.do(ctx, stepPause, r.attemptRef(), &copied); failure != nil {
			return failure
		}
		r.learnCopy(ctx, copied)
	}
	var checked activities.Checked
	if failure := r.do(ctx, stepRecheck, activities.RecheckInput{Ref: r.Ref, Precopied: r.Input.Warm}, &checked); failure != nil {
		return failure
	}
	r.learn(checked.Status)
	if r.Running = checked.Running; checked.PlanKey == r.PlanKey {
		if r.Input.Warm || r.Status.Phase != api.PhaseAwaitingCutover {
			return nil
		}
		// Forklift may have changed its mind while the import waited.
		return r.validate(ctx)
	}
	r.notice(ctx, "The VM's disks, datastores or networks changed after it was planned, so it is planned again before the shutdown.")
	if r.Input.Warm && r.Input.Cutover != api.CutoverAuto {
		r.spendApproval(ctx)
	}
	return r.dropPlan(ctx)
}

// shutDown leaves the stage at beforeCutover if the source turned out to need an approval that it lacks.
func (r *run) shutDown(ctx workflow.Context) *api.Error {
	r.stage = cuttingOver
	r.enter(ctx, api.PhaseCopying)
	var begun bool
	if failure := r.do(ctx, stepShutdown, activities.ShutdownInput{Ref: r.Ref, Approval: r.Status.Approval}, &begun); failure != nil {
		return failure
	}
	if !begun {
		r.stage, r.Running = beforeCutover, true
		r.spendApproval(ctx)
		return nil
	}
	return r.do(ctx, stepSourceOff, r.Ref, nil)
}

// keepsCopy reports whether a failure on the way to the shutdown should cost a
// warm import only its approval. Its copy may have taken days.
func (r *run) keepsCopy(failure *api.Error) bool {
	switch failure.Code {
	case api.CodeCanceled, api.CodeTransferFailed, api.CodeTransferCanceled, api.CodeTransferStalled, api.CodeVMNotFound, api.CodeRecordLost:
		return false
	default:
		return r.Input.Warm
	}
}

func (r *run) postpone(ctx workflow.Context, failure *api.Error) *api.Error {
	r.notice(ctx, "The cutover did not happen, and the copy is kept. %s", failure.Error())
	// Even a source that is off now waits for a person, or this would spin.
	r.Running = true
	if r.stage == beforeCutover {
		r.spendApproval(ctx)
		return nil
	}
	return r.resumeSource(ctx, true)
}

// resumeSource ends a cutover that failed, with the import still open.
func (r *run) resumeSource(ctx workflow.Context, needsApproval bool) *api.Error {
	r.stage = beforeCutover
	if needsApproval {
		r.spendApproval(ctx)
	}
	r.enter(ctx, api.PhaseRestoring)
	return r.insist(ctx, stepRestore, activities.RestoreInput{Ref: r.Ref}, nil, sourceMayBeOff)
}

// spendApproval keeps an approval from serving a shutdown much later than the one it was given for.
func (r *run) spendApproval(ctx workflow.Context) {
	if r.Status.Approval != nil {
		r.Status.Approval = nil
		r.notice(ctx, "The cutover needs a new approval.")
	}
}
