package wave

import (
	"encoding/json"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/workflows/inbox"
)

// A signal that was meant to hold something back pauses the wave if it has a mistake. To take it as meant for every VM could discard weeks of copies.
var decisions = []inbox.Decision{
	{Name: api.SignalCutover, Description: "Approve shutting the sources down: all, or those of one app or vm."},
	{Name: api.SignalResume, Description: "End a pause or a deferral, and renew a spent failure budget."},
	{Name: api.SignalWithdraw, Description: "Take back approvals.", IfUnreadable: api.SignalPause},
	{Name: api.SignalDefer, Description: "Put cutovers off until at, or else past the open or next window.", IfUnreadable: api.SignalPause},
	{Name: api.SignalPause, Description: "Stop admissions. Cutovers that have begun go on.", IfUnreadable: api.SignalPause},
	{Name: api.SignalCancel, Description: "Undo the imports that have not committed.", IfUnreadable: api.SignalPause},
	{Name: api.SignalRollback, Description: "Go back to the sources of the imports that have committed.", IfUnreadable: api.SignalPause},
	{Name: api.SignalAccept, Description: "Keep targets that have not passed verification."},
}

// Consider implements inbox.Decider.
func (v *wave) Consider(ctx workflow.Context, name string, payload json.RawMessage) (func(), *api.Error) {
	s, refusal := v.scopeOf(name, payload)
	if refusal != nil {
		return nil, refusal
	}
	var apply func()
	switch open := slices.ContainsFunc(s.imports, func(m *waveImport) bool { return !m.ended }); {
	case name == api.SignalRollback:
		apply, refusal = v.considerRollback(ctx, s)
	case name == api.SignalCancel && s.whole:
		apply = func() { v.cancelAll(ctx, s.Decision) }
	case !open && name == api.SignalCancel && s.imports[0].entry.Phase == api.PhaseCanceled:
		apply = inbox.NoChange
	case !open:
		refusal = api.Errorf(api.CodeRefused, "It is too late: that has ended.")
	case name == api.SignalCutover:
		apply, refusal = v.considerApproval(ctx, s)
	case name == api.SignalAccept:
		apply, refusal = considerAccept(ctx, s)
	case name == api.SignalResume:
		apply = func() { v.resume(ctx, s) }
	case !s.whole && slices.ContainsFunc(s.imports, func(m *waveImport) bool { return m.entry.Active == api.SideTarget && !m.ended }):
		refusal = api.Errorf(api.CodeRefused, "It is too late: that has committed. Use rollback to go back.")
	default:
		apply, refusal = v.considerHold(ctx, name, s)
	}
	return func() {
		apply()
		v.decided = true
	}, refusal
}

// Answer implements inbox.Decider.
func (v *wave) Answer(ctx workflow.Context, _ string) (any, *api.Error) {
	// Nothing cancels this wait.
	_ = workflow.Await(ctx, func() bool { return !v.decided || v.status.Phase.Ended() })
	return v.status, nil
}

func considerAccept(ctx workflow.Context, s scope) (func(), *api.Error) {
	held := slices.DeleteFunc(slices.Clone(s.imports), func(m *waveImport) bool {
		return m.ended || m.entry.Error == nil || !m.entry.Error.Code.Acceptable()
	})
	if len(held) == 0 {
		return nil, api.Errorf(api.CodeRefused, "No target there has failed its verification.")
	}
	return func() {
		for _, m := range held {
			m.signal(ctx, api.SignalAccept, forImport(s.Decision))
		}
	}, nil
}
