package workflows

import (
	"encoding/json"
	"fmt"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
)

// decisions are in the order in which signals that arrive together are taken.
// Temporal keeps no order between names, so the cautious ones come last and win.
var decisions = []struct{ name, description string }{
	{api.SignalCutover, "Approve shutting the source down."},
	{api.SignalWithdraw, "Take back an approval."},
	{api.SignalCancel, "Undo the import, before its commit."},
	{api.SignalRollback, "Go back to the source, after the commit."},
	{api.SignalAccept, "Keep a target that has not passed verification."},
}

// listen offers each decision as a signal, which any client can send, and as an update, which can say no.
func (r *run) listen(ctx workflow.Context) error {
	for _, d := range decisions {
		r.signals = append(r.signals, workflow.GetSignalChannelWithOptions(ctx, d.name, workflow.SignalChannelOptions{Description: d.description}))
		err := workflow.SetUpdateHandlerWithOptions(ctx, d.name, func(ctx workflow.Context, payload json.RawMessage) (api.ImportStatus, error) {
			apply, refusal := r.consider(ctx, d.name, payload)
			if refusal == nil {
				apply()
				r.show(ctx)
				refusal = r.confirmed(ctx, d.name)
			}
			return r.Status, refuse(refusal)
		}, workflow.UpdateHandlerOptions{Description: d.description, Validator: func(ctx workflow.Context, payload json.RawMessage) error {
			_, refusal := r.consider(ctx, d.name, payload)
			return refuse(refusal)
		}})
		if err != nil {
			return err
		}
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		for workflow.Await(ctx, r.signaled) == nil {
			r.receive(ctx)
		}
	})
	return nil
}

// confirmed holds back the answer to a rollback until vCenter has confirmed the source, or has not.
func (r *run) confirmed(ctx workflow.Context, name string) *api.Error {
	if name != api.SignalRollback {
		return nil
	}
	// If the wait is canceled the rollback stands, and the answer is that it was taken.
	_ = workflow.Await(ctx, func() bool { return r.stage != committed || r.rollback == nil })
	if r.rollback != nil {
		return nil
	}
	return r.rollbackRefusal
}

func refuse(refusal *api.Error) error {
	if refusal == nil {
		return nil
	}
	return temporal.NewNonRetryableApplicationError(refusal.Message, string(refusal.Code), nil)
}

func (r *run) signaled() bool {
	for _, channel := range r.signals {
		if channel.Len() > 0 {
			return true
		}
	}
	return false
}

// receive takes the signals that have arrived. Call it before a step that one of them could forbid.
func (r *run) receive(ctx workflow.Context) {
	for _, channel := range r.signals {
		for channel.Len() > 0 {
			var payload json.RawMessage
			if !channel.ReceiveAsync(&payload) {
				r.notice(ctx, "A %s signal was ignored, because its payload is not JSON.", channel.Name())
				continue
			}
			apply, refusal := r.consider(ctx, channel.Name(), payload)
			if refusal != nil && refusal.Code == api.CodeInvalidInput && (channel.Name() == api.SignalCancel || channel.Name() == api.SignalWithdraw) {
				// A typing mistake must not let a shutdown go ahead.
				r.notice(ctx, "The payload of a %s signal was ignored. %s", channel.Name(), refusal.Message)
				apply, refusal = r.consider(ctx, channel.Name(), nil)
			}
			if refusal != nil {
				r.notice(ctx, "A %s signal was ignored. %s", channel.Name(), refusal.Message)
				continue
			}
			apply()
			r.show(ctx)
		}
	}
}

// consider changes nothing. It returns the change that a decision makes, or why it is refused.
func (r *run) consider(ctx workflow.Context, name string, payload json.RawMessage) (func(), *api.Error) {
	var d api.Decision
	if failure := read(payload, &d); failure != nil {
		return nil, failure
	}
	if name != api.SignalCutover && (d.At != "" || d.Expires != "") {
		return nil, api.Errorf(api.CodeInvalidInput, "Only cutover takes at and expires.")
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

func noChange() {}

func (r *run) tooLate(advice string) *api.Error {
	return api.Errorf(api.CodeRefused, "It is too late: the import is at %s.%s", r.Status.Phase, advice)
}

func approvalOf(ctx workflow.Context, d api.Decision) (api.Approval, *api.Error) {
	//workflowcheck:ignore time zones come from the database that is built into the worker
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
	case standing == nil || !standing.Expires.IsZero() && !approval.GivenAt.Before(standing.Expires):
		return func() { r.Status.Approval = &approval }, nil
	// A repeated "expires in 2h" ends later than the first, which stands. An earlier end must not be dropped in silence.
	case standing.At.Equal(approval.At) && standing.Expires.IsZero() == approval.Expires.IsZero() && !approval.Expires.Before(standing.Expires):
		return noChange, nil
	}
	return nil, api.Errorf(api.CodeRefused, "The cutover is already approved, on other terms. Withdraw that approval first.")
}

func (r *run) considerWithdrawal(ctx workflow.Context, d api.Decision) (func(), *api.Error) {
	switch {
	case r.stage == cuttingOver:
		return nil, r.tooLate(" The shutdown has been requested: use cancel to go back.")
	case r.stage != beforeCutover:
		return nil, r.tooLate("")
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

// attribution is " by alice (CHG-1): reason", with whichever parts are given.
func attribution(d api.Decision) (text string) {
	if d.By != "" {
		text += " by " + d.By
	}
	if d.Ticket != "" {
		text += fmt.Sprintf(" (%s)", d.Ticket)
	}
	if d.Reason != "" {
		text += ": " + d.Reason
	}
	return text
}
