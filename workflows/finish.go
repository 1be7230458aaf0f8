package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

const (
	targetIsActive = "The source is off, and the target is the active copy."
	choices        = "Go back to the source with rollback, or keep the target as it is with accept."
)

// finish takes a committed import to its end. Only a rollback leads back from here.
func (r *run) finish(ctx workflow.Context) {
	r.stage, r.Status.Active, r.Status.Error = committed, api.SideTarget, nil
	r.enter(ctx, api.PhaseStarting)
	started, failure := r.startAndVerify(ctx, false)
	for r.rollback != nil || failure != nil && r.accept == nil {
		switch {
		case r.rollback != nil:
			refusal := r.beginRollback(ctx)
			if refusal == nil {
				r.rollBack(ctx, failure)
				return
			}
			r.Input.OnVerifyFailure = api.OnVerifyFailureHold
			r.notice(ctx, "The rollback was refused, and the target was left as it is. %s", refusal.Error())
		case failure.Code == api.CodeCanceled:
			// The rollback that cut the verification short was refused.
			started, failure = r.startAndVerify(ctx, false)
		case r.Input.OnVerifyFailure == api.OnVerifyFailureRollback:
			r.rollback = &api.Decision{Reason: "verification failed, and onVerifyFailure is rollback"}
		case r.hold(ctx, failure):
			started, failure = true, nil
		}
	}
	r.stage, r.Status.Error = closing, nil
	r.enter(ctx, api.PhaseVerifying)
	situation := r.success(started, failure == nil)
	r.insist(ctx, stepDeleteTransfer, r.Ref, nil, situation)
	r.end(ctx, api.PhaseSucceeded, nil, situation)
}

// hold waits for a person and keeps verifying. It reports whether the target has passed after all.
func (r *run) hold(ctx workflow.Context, failure *api.Error) bool {
	situation := targetIsActive
	if failure.Code == api.CodeSourceChanged {
		situation = "The source is running, and its copy on the target may be out of date."
	}
	r.needAttention(ctx, failure, situation+" "+choices)
	// A hold may last days, and Forklift's copy of the password should not.
	// The clean-up at the end repeats this and reports its failure.
	cleaning, stop := workflow.WithCancel(ctx)
	defer stop()
	begin(cleaning, r.timing, stepDeleteTransfer, r.Ref)
	_, failure = r.startAndVerify(ctx, true)
	return failure == nil
}

// startAndVerify ends early if a rollback or an accept arrives. With hold, it otherwise never gives up.
func (r *run) startAndVerify(parent workflow.Context, hold bool) (started bool, failure *api.Error) {
	ctx, cancel := workflow.WithCancel(parent)
	defer cancel()
	if r.interrupt = cancel; r.rollback != nil || r.accept != nil {
		cancel()
	}
	start, verify := stepStart, stepVerify
	if hold {
		start, verify = start.with(relentless), verify.with(relentless)
		start.waitingFor = "the target to pass verification, or a rollback or accept"
		verify.waitingFor = start.waitingFor
	}
	if failure := r.do(ctx, start, r.Ref, &started); failure != nil || !started {
		return started, failure
	}
	if !hold {
		r.enter(ctx, api.PhaseVerifying)
	}
	var verified activities.Verified
	if failure := r.do(ctx, verify, activities.VerifyInput{Ref: r.Ref, Insist: hold}, &verified); failure != nil {
		return started, failure
	}
	r.Status.Target.Node, r.Status.Target.Addresses = verified.Node, verified.Addresses
	return started, verified.Failure
}

func (r *run) success(started, verified bool) string {
	state := "is running"
	switch {
	case !verified:
		state = "was accepted without passing verification"
	case !started && r.Input.NoStart:
		state = "is halted, as asked"
	case !started:
		state = "is halted, because the source was not running"
	}
	return fmt.Sprintf("VMInstance %s/%s %s. The source is off: keep it off.", r.Status.Target.Namespace, r.Status.Target.Name, state)
}
