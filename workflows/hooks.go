package workflows

import (
	"cmp"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

var stepHooks = step{do.RunHooks, "", "", converging, api.CodeHookFailed}

func (r *run) hooksOf(ofApp bool) api.Hooks {
	if ofApp {
		return cmp.Or(r.App, &activities.Membership{}).Hooks
	}
	return r.Input.Hooks
}

// runHooks runs the VM's or the app's hooks of one point, if there are any.
func (r *run) runHooks(ctx workflow.Context, point api.HookPoint, ofApp bool, p policy) *api.Error {
	// Going back also stops a hook of another point that is still running.
	if hooks := r.hooksOf(ofApp); len(hooks.At(point)) == 0 && (point != api.HookAfterRollback || len(hooks.All()) == 0) {
		return nil
	}
	s := stepHooks.with(p)
	if s.waitingFor = "the " + string(point) + " hooks"; ofApp {
		s.waitingFor += " of its app"
	}
	s.summary = "Run " + s.waitingFor
	var found *api.Error
	failure := r.do(ctx, s, activities.HooksInput{Ref: r.Ref, Point: point, Try: r.Turn, OfApp: ofApp}, &found)
	// A hold tries again at once unless it knows the code, so every way that a hook can fail has the same one.
	if failure != nil && failure.Code != api.CodeCanceled {
		failure = &api.Error{Code: api.CodeHookFailed, Message: failure.Message}
	}
	return cmp.Or(failure, found)
}

// afterStart runs the VM's hooks and then its app's.
func (r *run) afterStart(ctx workflow.Context, p policy) *api.Error {
	r.triedAfterStart = true
	if r.started {
		if failure := r.runHooks(ctx, api.HookAfterStart, false, p); failure != nil {
			return failure
		}
	}
	r.triedAppAfterStart = true
	return r.runHooks(ctx, api.HookAfterStart, true, p)
}

// afterAccept runs the hooks that a failed check or hook kept from running. The target is kept whatever they do.
func (r *run) afterAccept(ctx workflow.Context) {
	var failure *api.Error
	if !r.triedAfterStart {
		failure = r.afterStart(ctx, converging)
	}
	if !r.triedAppAfterStart {
		r.triedAppAfterStart = true
		failure = cmp.Or(r.runHooks(ctx, api.HookAfterStart, true, converging), failure)
	}
	if failure != nil && ctx.Err() == nil {
		r.notice(ctx, "%s", failure.Error())
	}
}

// afterRollback runs when the source is back, so a failure changes nothing. withApp is true if the app's cutover had begun.
func (r *run) afterRollback(ctx workflow.Context, withApp bool) {
	note := func(failure *api.Error) {
		if failure != nil {
			r.notice(ctx, "%s", failure.Error())
		}
	}
	note(r.runHooks(ctx, api.HookAfterRollback, false, brief))
	if withApp && len(r.hooksOf(true).All()) > 0 {
		r.meetOrGoOn(ctx, activities.AllRunningAgain)
		note(r.runHooks(ctx, api.HookAfterRollback, true, brief))
	}
}
