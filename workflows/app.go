package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

var (
	stepBeginApp   = step{do.BeginApp, "Wait until the whole app is ready", "the other VMs of its app to be ready", converging, api.CodeAppFailed}
	stepLeaveRound = step{do.LeaveRound, "Back out of the app's cutover", "its app's record", quick, api.CodeAppFailed}
	stepWatchApp   = step{do.WatchApp, "Watch for the app going back", "", relentless, api.CodeAppFailed}

	meetings = map[activities.Meeting]step{
		activities.TurnToStop:      {do.MeetApp, "Wait for the later tiers to stop", "the later tiers to shut down", watching, api.CodeAppFailed},
		activities.Stopped:         {do.MeetApp, "Tell the app that the source is off", "its app's record", quick, api.CodeAppFailed},
		activities.AllHandedOff:    {do.MeetApp, "Wait for the app's other handoffs", "the other VMs of its app to be handed off", watching, api.CodeAppFailed},
		activities.TurnToStart:     {do.MeetApp, "Wait for the earlier tiers to be verified", "the earlier tiers to be verified", watching, api.CodeAppFailed},
		activities.AllUp:           {do.MeetApp, "Wait for the whole app to be verified", "the other VMs of its app to be verified", relentless, api.CodeAppFailed},
		activities.TurnToHalt:      {do.MeetApp, "Wait for the later tiers to halt", "the later tiers to halt", brief, api.CodeRestoreFailed},
		activities.AllHalted:       {do.MeetApp, "Wait for the whole app to halt", "the app's other targets to halt", converging, api.CodeRestoreFailed},
		activities.TurnToRestore:   {do.MeetApp, "Wait for the earlier tiers to run again", "the earlier tiers to run again", brief, api.CodeRestoreFailed},
		activities.RunningAgain:    {do.MeetApp, "Tell the app that the source runs", "the source's guest to come up", brief, api.CodeRestoreFailed},
		activities.AllRunningAgain: {do.MeetApp, "Wait for the whole app to run again", "the app's other sources to run again", brief, api.CodeRestoreFailed},
	}
)

// meet does nothing for a VM on its own.
func (r *run) meet(ctx workflow.Context, meeting activities.Meeting) *api.Error {
	if r.App == nil {
		return nil
	}
	return r.do(ctx, meetings[meeting], activities.MeetInput{Ref: r.Ref, Meeting: meeting}, nil)
}

// meetOrGoOn is for the order on the way back, which must not keep a source off.
func (r *run) meetOrGoOn(ctx workflow.Context, meeting activities.Meeting) {
	if failure := r.meet(ctx, meeting); failure != nil {
		r.notice(ctx, "The app goes back out of order. %s", failure.Message)
	}
}

// watchApp turns this member back as soon as its app does, whatever step it is at.
func (r *run) watchApp(ctx workflow.Context) {
	if r.App == nil || !r.held {
		return
	}
	watch := begin(ctx, r.timing, stepWatchApp, r.Ref)
	workflow.Go(ctx, func(ctx workflow.Context) {
		var turn activities.Reversal
		if watch.Get(ctx, &turn) != nil {
			return // every meeting looks too
		}
		if r.appRollback = turn.Rollback; turn.Rollback != nil {
			r.rollback = cmp.Or(r.rollback, turn.Rollback)
		}
		r.interrupt()
	})
}

// firstStopGrace is how much of the margin an app may use up between its beginning and its first shutdown.
// Without it, one that began at the last moment would go back and lose its copies.
const firstStopGrace = 2 * time.Minute

// beginApp returns true once the app's cutover has begun, and false if this member lost its consent first.
func (r *run) beginApp(ctx workflow.Context) (begun bool, failure *api.Error) {
	approval, permit := r.Status.Approval, r.Member.Permit
	in := activities.RoundInput{Ref: r.Ref, Round: r.permitNumber()}
	if approval != nil {
		in.Until = approval.Expires
	}
	if begun, failure = r.whileConsented(ctx, stepBeginApp, in, nil); !begun && failure == nil {
		failure = r.do(ctx, stepLeaveRound, in, &begun)
	}
	if failure != nil && failure.Code != api.CodeCanceled {
		// The others may count on this member, so it cannot just wait for another try.
		return false, api.Errorf(api.CodeAppFailed, "%s", failure.Message)
	}
	if begun = begun && failure == nil; begun && approval != nil {
		// Once one tier is down the others may follow for as long as the window is open.
		r.Status.Approval = new(*approval)
		r.Status.Approval.Expires, r.firstStopBy = permit.Closes, permit.Approval.Expires
		if !approval.Expires.IsZero() {
			r.firstStopBy = earliest(r.firstStopBy, approval.Expires.Add(firstStopGrace))
		}
	}
	return begun, failure
}

// stopInTurn waits until this VM may stop: its app's hooks have run, the later tiers are off, and its own hooks have run.
func (r *run) stopInTurn(ctx workflow.Context) *api.Error {
	failure := r.runHooks(ctx, api.HookBeforeShutdown, true, converging)
	if failure == nil {
		failure = r.meet(ctx, activities.TurnToStop)
	}
	if failure == nil && r.Running {
		failure = r.runHooks(ctx, api.HookBeforeShutdown, false, converging)
	}
	if failure != nil || !r.Input.Warm || r.App == nil && len(r.Input.Hooks.BeforeShutdown) == 0 {
		return failure
	}
	// The pause that the recheck found may have passed meanwhile.
	return r.do(ctx, stepPause, r.attemptRef(), nil)
}

// settle is what follows verification or its acceptance. It keeps a member open until the whole app is
// verified, since until then a failure takes all of it back. It returns false if a decision came first.
func (r *run) settle(parent workflow.Context) bool {
	ctx, cancel := workflow.WithCancel(parent)
	defer cancel()
	r.interrupt, r.Status.Error = cancel, nil
	r.enter(ctx, api.PhaseVerifying)
	r.afterAccept(ctx)
	return r.meet(ctx, activities.AllUp) == nil && r.rollback == nil
}

// blame explains an import that went back because of another member of its app.
func blame(app, vm string, code api.Code) (api.Phase, *api.Error) {
	if code == api.CodeCanceled {
		return api.PhaseCanceled, api.Errorf(api.CodeCanceled, "App %q was canceled.", app)
	}
	return api.PhaseFailed, api.Errorf(api.CodeAppFailed, "App %q moves as one, and its VM %q could not (%s). Fix that, and start the wave again.", app, vm, code)
}
