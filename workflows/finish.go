package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

// finish takes a committed import to its end. Only a rollback leads back from here.
func (r *run) finish(ctx workflow.Context) {
	r.stage, r.Status.Active, r.Status.Error = committed, api.SideTarget, nil
	r.enter(ctx, api.PhaseStarting)
	failure := r.startAndVerify(ctx, nil)
	for r.rollback != nil || failure != nil && r.accept == nil || !r.settle(ctx) {
		switch {
		case r.rollback != nil:
			refusal := r.beginRollback(ctx)
			if refusal == nil {
				r.rollBack(ctx, failure)
				return
			}
			r.Input.OnVerifyFailure = api.OnVerifyFailureHold
			r.notice(ctx, "The rollback was refused, and the target was left as it is. %s", refusal.Error())
		case failure == nil || r.accept != nil:
			// It waits for its app again.
		case failure == errInterrupted:
			failure = r.startAndVerify(ctx, nil)
		case failure.Code == api.CodeCanceled:
			// The record is going back: a rollback that seemed to be refused had begun.
			r.rollBack(ctx, nil)
			return
		case r.Input.OnVerifyFailure == api.OnVerifyFailureRollback:
			r.rollback = &api.Decision{Reason: "verification failed, and onVerifyFailure is rollback"}
		default:
			failure = r.hold(ctx, failure)
		}
	}
	r.stage, r.Status.Error = closing, nil
	r.enter(ctx, api.PhaseVerifying)
	situation := r.success(failure == nil)
	r.insist(ctx, stepDeleteTransfer, r.Ref, nil, situation)
	r.end(ctx, api.PhaseSucceeded, nil, situation)
}

// errInterrupted is a first verification that a decision cut short. It is compared by identity.
var errInterrupted = &api.Error{Code: api.CodeCanceled}

// hold waits for a person and keeps trying. It returns what is wrong by then, if anything.
func (r *run) hold(ctx workflow.Context, failure *api.Error) *api.Error {
	situation := "The source is off, and the target is the active copy. Go back to the source with rollback, or keep the target as it is with accept."
	switch {
	case failure.Code == api.CodeSourceChanged:
		// This run may not know of a start: its reply was lost, or a terminated run made it.
		situation = "BOTH COPIES MAY BE RUNNING. Shut the source down to keep the target, or use rollback to keep the source."
	case !r.started:
		situation = "The source is off, and the target may not have been started. vmferry keeps trying; or go back to the source with rollback."
	}
	r.needAttention(ctx, failure, situation)
	// A hold may last days, and Forklift's copy of the password should not.
	// The clean-up at the end repeats this and reports its failure.
	cleaning, stop := workflow.WithCancel(ctx)
	defer stop()
	begin(cleaning, r.timing, stepDeleteTransfer, r.Ref)
	if next := r.startAndVerify(ctx, failure); next != errInterrupted {
		return next
	}
	return failure
}

// startAndVerify ends early if a rollback or an accept arrives. Given a known
// failure, it keeps trying until that has passed or given way to another.
func (r *run) startAndVerify(parent workflow.Context, known *api.Error) (failure *api.Error) {
	ctx, cancel := workflow.WithCancel(parent)
	defer cancel()
	if r.interrupt = cancel; r.rollback != nil || r.accept != nil {
		cancel()
	}
	start, verify, in := stepStart, stepVerify, activities.VerifyInput{Ref: r.Ref}
	if known != nil {
		start, verify, in.Known = start.with(relentless), verify.with(relentless), known.Code
		start.waitingFor = "the error to pass, or a decision"
		verify.waitingFor = start.waitingFor
	}
	if !r.started && r.App != nil {
		turn := meetings[activities.TurnToStart]
		if known != nil {
			turn = turn.with(relentless)
		}
		failure = r.do(ctx, turn, activities.MeetInput{Ref: r.Ref, Meeting: activities.TurnToStart}, nil)
	}
	if failure == nil && !r.started {
		if failure = r.do(ctx, start, r.Ref, &r.started); failure == nil && r.started {
			r.Status.Error = nil
			r.enter(ctx, api.PhaseVerifying)
			verify, in.Known = stepVerify, ""
		}
	}
	if failure == nil && r.started {
		var verified activities.Verified
		if failure = r.do(ctx, verify, in, &verified); failure == nil {
			r.Status.Target.Node, r.Status.Target.Addresses, failure = verified.Node, verified.Addresses, verified.Failure
		}
	}
	if failure == nil && known != nil && known.Code == api.CodeHookFailed {
		failure = r.afterStart(ctx, relentless)
	} else if failure == nil {
		failure = r.afterStart(ctx, converging)
	}
	if failure != nil && ctx.Err() != nil {
		return errInterrupted
	}
	return failure
}

func (r *run) success(verified bool) string {
	state := "is running"
	switch {
	case !verified:
		state = "was accepted without passing verification"
	case !r.started && r.Input.NoStart:
		state = "is halted, as asked"
	case !r.started:
		state = "is halted, because the source was not running"
	}
	return fmt.Sprintf("VMInstance %s/%s %s. The source is off: keep it off.", r.Status.Target.Namespace, r.Status.Target.Name, state)
}
