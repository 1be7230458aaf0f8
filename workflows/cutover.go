package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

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
		if r.CopyKey == "" {
			continue
		}
		inHand, failure := r.slotsForCutover(ctx)
		if inHand && r.CopyKey != "" {
			failure = r.recheck(ctx)
		} else if failure == nil {
			continue
		}
		if r.receive(ctx); failure == nil && r.CopyKey != "" && r.consents(ctx) {
			failure = r.shutDown(ctx)
		}
		if failure != nil && r.keepsCopy(failure) {
			r.postpone(ctx, failure)
		} else if failure != nil {
			return failure
		}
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
	if r.Running = checked.Running; checked.CopyKey == r.CopyKey {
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
	if r.App != nil {
		if begun, failure := r.beginApp(ctx); !begun {
			return failure
		}
	}
	r.stage = cuttingOver
	r.enter(ctx, api.PhaseCopying)
	r.cutoverBegun, r.Asked = true, false
	r.announce(ctx, api.EventCutoverStarted, "has begun its cutover to %s/%s.", r.Status.Target.Namespace, r.Status.Target.Name)
	// Hooks may take long, and a VM on its own can still be left running after them.
	r.revocable = r.App == nil
	failure := r.stopInTurn(ctx)
	r.receive(ctx)
	if r.revocable = false; failure != nil {
		return failure
	}
	var begun bool
	in := activities.ShutdownInput{Ref: r.Ref, FirstBy: r.firstStopBy, Approval: r.Status.Approval, Expected: r.expectedDowntime()}
	if failure := r.do(ctx, stepShutdown, in, &begun); failure != nil {
		return failure
	}
	switch {
	case !begun && r.App != nil:
		return api.Errorf(api.CodeAppFailed, "When its turn came, its window or approval had ended, or the source was running with no approval to stop it. Start the wave again.")
	case !begun:
		if r.stage, r.Running = beforeCutover, true; r.Member == nil {
			r.spendApproval(ctx)
		}
		r.Status.Approval = nil
		r.callOff(ctx)
		return nil
	}
	if failure := r.do(ctx, stepSourceOff, r.Ref, nil); failure != nil {
		return failure
	}
	return r.meet(ctx, activities.Stopped)
}

// expectedDowntime prefers the wave's estimate, which knows of the app, and then a refresh that was timed.
func (r *run) expectedDowntime() time.Duration {
	expected := r.slots.Downtime
	if timed := r.Status.Precopy; timed != nil && timed.Copies > 1 {
		expected = timed.ExpectedDowntime.Value()
	}
	if r.Member != nil {
		expected = max(expected, r.Member.Permit.Downtime)
	}
	return expected
}

// appIsDown is true once other members may have been shut down, and count on this one.
func (r *run) appIsDown() bool { return r.App != nil && r.stage == cuttingOver }

// keepsCopy reports whether a failure on the way to the shutdown should cost a
// warm import only its approval. Its copy may have taken days.
func (r *run) keepsCopy(failure *api.Error) bool {
	switch failure.Code {
	case api.CodeCanceled, api.CodeTransferFailed, api.CodeTransferCanceled, api.CodeTransferStalled, api.CodeVMNotFound, api.CodeRecordLost, api.CodeAppFailed:
		return false
	default:
		return r.Input.Warm && !r.appIsDown()
	}
}

func (r *run) postpone(ctx workflow.Context, failure *api.Error) {
	r.notice(ctx, "The cutover did not happen, and the copy is kept. %s", failure.Error())
	// Even a source that is off now waits for a person, or this would spin.
	if r.Running = true; r.Member != nil {
		r.Member.Setback = failure.Brief()
	}
	r.spendApproval(ctx)
	if r.stage == cuttingOver {
		r.resumeSource(ctx)
	}
}

// resumeSource ends a cutover that failed, with the import still open.
func (r *run) resumeSource(ctx workflow.Context) {
	r.stage = beforeCutover
	r.enter(ctx, api.PhaseRestoring)
	// If a cancel ends this, undoing takes it up again.
	if r.insist(ctx, stepRestore, r.Ref, nil, sourceMayBeOff); ctx.Err() == nil {
		r.callOff(ctx)
	}
}

// callOff ends a cutover that left the source running.
func (r *run) callOff(ctx workflow.Context) {
	// A cancel must not cut short what puts the source back into service.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	r.afterRollback(ctx, false)
	// The next try then has a turn of its own, and so Jobs of its own.
	r.releaseSlots(ctx, schedule.Sample{})
	r.cutoverBegun = false
	r.announce(ctx, api.EventCutoverEnded, "has put off its cutover. See why with: vmferry status %s", text.Shell(r.Status.ID))
}

// spendApproval keeps an approval from serving a shutdown much later than the one it was given for.
func (r *run) spendApproval(ctx workflow.Context) {
	if r.Member != nil {
		r.Member.Spent++
	}
	if r.Status.Approval != nil {
		r.Status.Approval = nil
		r.notice(ctx, "The cutover needs a new approval.")
	}
}
