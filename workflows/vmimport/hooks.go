package vmimport

import (
	"cmp"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/workflows/status"
	"github.com/vmferry/vmferry/workflows/step"
)

// hooks runs the hooks of a VM and of its app.
type hooks struct {
	tracker *status.Tracker
	ref     activities.Ref
	own     api.Hooks
	app     *app
	// try numbers the tries at the cutover, each of which has Jobs of its own.
	try func() int
}

func (h hooks) ofApp() api.Hooks {
	if !h.app.exists() {
		return api.Hooks{}
	}
	return h.app.membership.Hooks
}

// runForVM runs the VM's hooks of one point, if there are any.
func (h hooks) runForVM(ctx workflow.Context, point api.HookPoint, policy step.Policy) *api.Error {
	return h.run(ctx, h.own, activities.HooksInput{Point: point}, policy, "the "+string(point)+" hooks")
}

// runForApp runs its app's hooks of one point, if there are any.
func (h hooks) runForApp(ctx workflow.Context, point api.HookPoint, policy step.Policy) *api.Error {
	return h.run(ctx, h.ofApp(), activities.HooksInput{Point: point, OfApp: true}, policy, "the "+string(point)+" hooks of its app")
}

func (h hooks) run(ctx workflow.Context, named api.Hooks, in activities.HooksInput, policy step.Policy, what string) *api.Error {
	// Going back also stops a hook of another point that is still running.
	mustStopOthers := in.Point == api.HookAfterRollback && len(named.All()) > 0
	if len(named.At(in.Point)) == 0 && !mustStopOthers {
		return nil
	}
	in.Ref, in.Try = h.ref, h.try()
	hookFailure, failure := step.New(activities.RunHooks, policy, api.CodeHookFailed, "Run "+what, what).Run(ctx, h.tracker, in)
	// A held import tries again at once unless it knows the code, so every way that a hook can fail has the same one.
	if failure != nil && failure.Code != api.CodeCanceled {
		failure = &api.Error{Code: api.CodeHookFailed, Message: failure.Message}
	}
	return cmp.Or(failure, hookFailure)
}

// afterRollback runs when the source is back, so a failure changes nothing. withApp is true if the app's cutover had begun.
func (h hooks) afterRollback(ctx workflow.Context, withApp bool) {
	h.note(ctx, h.runForVM(ctx, api.HookAfterRollback, step.Brief))
	if withApp && len(h.ofApp().All()) > 0 {
		h.app.meetOrGoOn(ctx, activities.AllRunningAgain)
		h.note(ctx, h.runForApp(ctx, api.HookAfterRollback, step.Brief))
	}
}

func (h hooks) note(ctx workflow.Context, failure *api.Error) {
	if failure != nil {
		h.tracker.Notice(ctx, "%s", failure.Error())
	}
}

// afterStartHooks runs the afterStart hooks, and knows which of them have had a try.
type afterStartHooks struct {
	hooks
	triedOwn, triedApps bool
}

// runAll runs the VM's hooks, if its target was started, and then its app's.
func (h *afterStartHooks) runAll(ctx workflow.Context, started bool, policy step.Policy) *api.Error {
	h.triedOwn = true
	if started {
		failure := h.runForVM(ctx, api.HookAfterStart, policy)
		if failure != nil {
			return failure
		}
	}
	h.triedApps = true
	return h.runForApp(ctx, api.HookAfterStart, policy)
}

// catchUp runs the hooks that a failed check or hook kept from running. The target has been accepted, and is kept whatever they do.
func (h *afterStartHooks) catchUp(ctx workflow.Context, started bool) {
	var failure *api.Error
	if !h.triedOwn {
		failure = h.runAll(ctx, started, step.Converging)
	}
	if !h.triedApps {
		h.triedApps = true
		failure = cmp.Or(h.runForApp(ctx, api.HookAfterStart, step.Converging), failure)
	}
	if ctx.Err() == nil {
		h.note(ctx, failure)
	}
}
