package workflows

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/text"
)

var decisions = []decision{
	{api.SignalCutover, "Approve shutting the source down.", ""},
	{api.SignalWithdraw, "Take back an approval.", api.SignalWithdraw},
	{api.SignalCancel, "Undo the import, before its commit.", api.SignalCancel},
	{api.SignalRollback, "Go back to the source, after the commit.", ""},
	{api.SignalAccept, "Keep a target that has not passed verification.", ""},
}

func (r *run) listen(ctx workflow.Context) error {
	r.listenToWave(ctx)
	return r.inbox.open(ctx, r, decisions)
}

// receive takes the signals that have arrived. Call it before a step that one of them could forbid.
func (r *run) receive(ctx workflow.Context) {
	r.receivePermits()
	r.inbox.receive(ctx)
}

func (r *run) answer(ctx workflow.Context, name string) (any, *api.Error) {
	refusal := r.confirmed(ctx, name)
	return r.Status, refusal
}

// confirmed holds back the answer to a rollback until vCenter has confirmed the source, or has not.
func (r *run) confirmed(ctx workflow.Context, name string) *api.Error {
	if name != api.SignalRollback {
		return nil
	}
	// Nothing cancels this wait.
	_ = workflow.Await(ctx, func() bool { return r.stage != committed || r.rollback == nil })
	if r.rollback != nil {
		return nil
	}
	return r.rollbackRefusal
}

func (r *run) consider(ctx workflow.Context, name string, payload json.RawMessage) (func(), *api.Error) {
	var d api.Decision
	if failure := read(payload, &d); failure != nil {
		return nil, failure
	}
	if name != api.SignalCutover && (d.At != "" || d.Expires != "") {
		return nil, api.Errorf(api.CodeInvalidInput, "Only cutover takes at and expires.")
	}
	if d.App != "" || d.VM != "" {
		return nil, api.Errorf(api.CodeInvalidInput, "Only a wave takes app and vm.")
	}
	if r.Member != nil && name == api.SignalCutover {
		return nil, api.Errorf(api.CodeRefused, "The import belongs to a wave, which keeps its windows and order. Approve it there: `vmferry approve %s --vm %s`.",
			text.Shell(r.Status.Wave), r.Member.VM.Source.ID)
	}
	switch name {
	case api.SignalCutover:
		return r.considerApproval(ctx, d)
	case api.SignalWithdraw:
		return r.considerWithdrawal(ctx, d)
	case api.SignalCancel:
		return r.considerCancel(d)
	default:
		return r.considerAfterCommit(name, d)
	}
}

func (r *run) tooLate(advice string) *api.Error {
	return api.Errorf(api.CodeRefused, "It is too late: the import is at %s.%s", r.Status.Phase, advice)
}

func approvalOf(ctx workflow.Context, d api.Decision) (api.Approval, *api.Error) {
	//workflowcheck:ignore it only reads the rules of time zones: see docs/upgrading.md
	return d.Approval(workflow.Now(ctx))
}

func (r *run) considerApproval(ctx workflow.Context, d api.Decision) (func(), *api.Error) {
	if r.stage != beforeCutover || r.cancel != nil {
		return nil, r.tooLate("")
	}
	approval, failure := approvalOf(ctx, d)
	standing := r.Status.Approval
	switch {
	case failure != nil:
		return nil, failure
	case standing == nil || expired(ctx, standing):
		return func() { r.Status.Approval = &approval }, nil
	case sameTerms(*standing, approval):
		return noChange, nil
	}
	return nil, errOtherTerms
}

var errOtherTerms = api.Errorf(api.CodeRefused, "The cutover is already approved, on other terms. Withdraw that approval first.")

// sameTerms is true of a repeated "expires in 2h", which ends later than the first. That one stands,
// so an earlier end is not the same: it must not be dropped in silence.
func sameTerms(standing, repeated api.Approval) bool {
	return standing.At.Equal(repeated.At) && standing.Expires.IsZero() == repeated.Expires.IsZero() && !repeated.Expires.Before(standing.Expires)
}

func expired(ctx workflow.Context, approval *api.Approval) bool {
	return !approval.Expires.IsZero() && !workflow.Now(ctx).Before(approval.Expires)
}

// standingApproval is the one that an input's cutover gives, if any.
func standingApproval(ctx workflow.Context, cutover, of string) (*api.Approval, *api.Error) {
	if cutover == "" || cutover == api.CutoverApproval {
		return nil, nil
	}
	decision := api.Decision{Reason: of + " was started with cutover " + cutover}
	if cutover != api.CutoverAuto {
		decision.At = cutover
	}
	approval, failure := approvalOf(ctx, decision)
	return &approval, failure
}

func (r *run) considerWithdrawal(ctx workflow.Context, d api.Decision) (func(), *api.Error) {
	switch {
	case r.stage == cuttingOver && !r.revocable:
		return nil, r.tooLate(" The cutover has begun: use cancel to go back.")
	case r.stage > cuttingOver:
		return nil, r.tooLate("")
	case r.Member != nil:
		// Its wave holds the approval, and would only pass it on again.
		return func() {
			r.Status.Approval, r.Running, r.Member.Spent = nil, true, r.Member.Spent+1
			r.notice(ctx, "The approval was withdrawn%s.", attribution(d))
		}, nil
	case r.Status.Approval == nil:
		return noChange, nil
	}
	return func() {
		// Withdrawn consent also stops a source that is off, and so needed none.
		r.Status.Approval, r.Running = nil, true
		r.notice(ctx, "The approval was withdrawn%s.", attribution(d))
	}, nil
}

func (r *run) considerCancel(d api.Decision) (func(), *api.Error) {
	switch {
	case r.stage >= committed && (r.Status.Active == api.SideTarget || r.stage == committed):
		return nil, r.tooLate(" It has committed to the target: use rollback to go back.")
	case r.stage >= goingBack || r.cancel != nil:
		return noChange, nil
	}
	return func() {
		r.cancel = &d
		r.interrupt()
	}, nil
}

func (r *run) considerAfterCommit(name string, d api.Decision) (func(), *api.Error) {
	slot, other := &r.rollback, r.accept
	if name == api.SignalAccept {
		slot, other = &r.accept, r.rollback
	}
	switch {
	case *slot != nil || r.stage == goingBack && name == api.SignalRollback:
		return noChange, nil
	case r.stage < committed || r.stage == committed && r.Status.Active != api.SideTarget:
		return nil, api.Errorf(api.CodeRefused, "The import has not committed yet: it is at %s. Use cancel to undo it.", r.Status.Phase)
	case r.stage > committed || other != nil:
		return nil, r.tooLate(" It is ending; after that, `vmferry rollback` works from its record.")
	case name == api.SignalAccept && !r.started:
		return nil, api.Errorf(api.CodeRefused, "The target has not been started yet.")
	case name == api.SignalAccept && r.Status.Error != nil && r.Status.Error.Code == api.CodeSourceChanged:
		return nil, api.Errorf(api.CodeRefused, "The source is running. Shut it down, or roll back.")
	}
	return func() {
		*slot = &d
		r.interrupt()
	}, nil
}
