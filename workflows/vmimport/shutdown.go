package vmimport

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/stage"
	"github.com/vmferry/vmferry/workflows/control"
	"github.com/vmferry/vmferry/workflows/slots"
	"github.com/vmferry/vmferry/workflows/status"
	"github.com/vmferry/vmferry/workflows/step"
)

var (
	stepBeginApp   = step.New(activities.BeginApp, step.Converging, api.CodeAppFailed, "Wait until the whole app is ready", "the other VMs of its app to be ready")
	stepLeaveRound = step.New(activities.LeaveRound, step.Quick, api.CodeAppFailed, "Back out of the app's cutover", "its app's record")
	stepShutdown   = step.New(activities.RequestShutdown, step.Quick, api.CodeShutdownFailed, "Ask the guest to shut down", "vCenter to pass on the shutdown")
	stepSourceOff  = step.New(activities.WaitForSourceOff, step.Converging, api.CodeShutdownFailed, "See the source off", "the guest to shut down")
)

// shutdown stops a source that it has consent to stop, in order with its app and hooks, and can put that off again.
type shutdown struct {
	tracker   *status.Tracker
	control   *control.Control
	ref       activities.Ref
	approvals *approvals
	slots     *slots.Holder
	app       *app
	hooks     hooks
	// firstStopBy is when the consent to its app's first shutdown ends, if it does.
	firstStopBy time.Time
}

// begun is true once the source may be off.
func (s *shutdown) begun() bool { return s.control.Stage == stage.CuttingOver }

// appIsDown is true once other members may have been shut down, and count on this one.
func (s *shutdown) appIsDown() bool { return s.app.exists() && s.begun() }

// round numbers the tries at an app's cutover. It is zero for a VM that is in no app.
func (s *shutdown) round() int {
	if !s.app.exists() {
		return 0
	}
	return s.approvals.consent.Permit.Number
}

// run returns no failure, and is not begun, if the source turns out to need a consent that it lacks.
// afterDelay runs just before the shutdown if there may have been a wait.
func (s *shutdown) run(ctx workflow.Context, afterDelay func(workflow.Context) *api.Error) *api.Error {
	// Hooks may take long, and a VM on its own can still be left running after them. The members of an app count on each other.
	if s.app.exists() {
		begun, failure := s.beginApp(ctx)
		if !begun {
			return failure
		}
		s.control.ExpectShutdown()
	} else {
		s.control.Stage = stage.BeforeShutdown
	}
	s.approvals.announced = false
	s.tracker.Enter(ctx, api.PhaseCopying)
	s.tracker.AnnounceCutover(ctx)
	failure := s.awaitTurn(ctx)
	if failure == nil && (s.app.exists() || len(s.hooks.own.BeforeShutdown) > 0) {
		failure = afterDelay(ctx)
	}
	s.control.Receive(ctx)
	s.control.ExpectShutdown()
	requested := false
	if failure == nil {
		requested, failure = s.request(ctx)
	}
	withdrawal := s.control.SettleShutdown(ctx, requested)
	if withdrawal != nil {
		s.approvals.withdraw(ctx, *withdrawal)
	}
	switch {
	case failure != nil && failure.Code == activities.CodeHeldBack:
		return s.heldBack(ctx)
	case failure != nil:
		return failure
	case !requested:
		return s.lackedConsent(ctx)
	}
	failure = stepSourceOff.Do(ctx, s.tracker, s.ref)
	if failure != nil {
		return failure
	}
	return s.app.meet(ctx, activities.Stopped)
}

// request asks the guest to stop. The step looks for holds itself, since one may arrive while it waits for a worker.
// For an app only the step can tell, because a hold no longer counts once another member's source has been stopped.
func (s *shutdown) request(ctx workflow.Context) (requested bool, failure *api.Error) {
	if s.approvals.consent.Withdrawn && !s.app.exists() && ctx.Err() == nil {
		return false, nil
	}
	in := activities.ShutdownInput{Ref: s.ref, FirstBy: s.firstStopBy, Approval: s.approvals.consent.Approval, Expected: s.expectedDowntime()}
	return stepShutdown.Run(ctx, s.tracker, in)
}

// heldBack follows a shutdown that found a hold, on this import or on its wave or app.
func (s *shutdown) heldBack(ctx workflow.Context) *api.Error {
	if !s.app.exists() {
		s.tracker.Notice(ctx, "The shutdown was held back before it was requested.")
		return s.lackedConsent(ctx)
	}
	s.tracker.Notice(ctx, "The app was held back after its cutover had begun, and before any source was stopped. It cannot wait there, so it is canceled. Start the wave again.")
	return step.Canceled()
}

// beginApp returns true once the app's cutover has begun, and false if this member lost its consent first.
func (s *shutdown) beginApp(ctx workflow.Context) (bool, *api.Error) {
	terms := s.approvals.consent
	in := activities.RoundInput{Ref: s.ref, Round: s.round(), Until: terms.Expires()}
	_, begun, failure := whileConsented(ctx, s.approvals, stepBeginApp, in)
	if !begun && failure == nil {
		// The app may have begun just as this member lost its consent, and then the member must follow.
		begun, failure = stepLeaveRound.Run(ctx, s.tracker, in)
	}
	if failure != nil && failure.Code != api.CodeCanceled {
		// The others may count on this member, so it cannot just wait for another try.
		return false, api.Errorf(api.CodeAppFailed, "%s", failure.Message)
	}
	if failure != nil || !begun {
		return false, failure
	}
	if approval, firstStopBy := terms.ForApp(); approval != nil {
		s.approvals.replace(approval)
		s.firstStopBy = firstStopBy
	}
	return true, nil
}

// awaitTurn returns when this VM may stop: its app's hooks have run, the later tiers are off, and its own hooks have run.
func (s *shutdown) awaitTurn(ctx workflow.Context) *api.Error {
	failure := s.hooks.runForApp(ctx, api.HookBeforeShutdown, step.Converging)
	if failure == nil {
		failure = s.app.meet(ctx, activities.TurnToStop)
	}
	// A source that needs no approval was off, and has nothing for a hook to drain.
	if failure == nil && s.approvals.consent.NeedsApproval {
		failure = s.hooks.runForVM(ctx, api.HookBeforeShutdown, step.Converging)
	}
	return failure
}

// expectedDowntime is a timed refresh's, or else the ledger's. A wave's estimate knows of the app, and counts if it is longer.
func (s *shutdown) expectedDowntime() time.Duration {
	expected, measured := measuredDowntime(s.tracker.Precopy)
	if !measured {
		expected = s.slots.ExpectedDowntime()
	}
	return max(expected, s.approvals.consent.Permit.Downtime)
}

// lackedConsent follows a shutdown that was not requested, because it was held back, or the source runs and no approval stood by then.
func (s *shutdown) lackedConsent(ctx workflow.Context) *api.Error {
	if s.app.exists() {
		return api.Errorf(api.CodeAppFailed, "When its turn came, its window or approval had ended, or the source was running with no approval to stop it. Start the wave again.")
	}
	s.control.Stage = stage.BeforeCutover
	s.approvals.require(true)
	if s.approvals.wave == nil {
		s.approvals.spend(ctx)
	} else {
		// The wave's approval may still serve in a later window.
		s.approvals.replace(nil)
	}
	s.callOff(ctx)
	return nil
}

// reverse turns the source on again after a cutover has failed, with the import still open.
func (s *shutdown) reverse(ctx workflow.Context) {
	s.control.Stage = stage.BeforeCutover
	s.tracker.Enter(ctx, api.PhaseRestoring)
	status.Insist(ctx, s.tracker, stepRestore, s.ref, sourceMayBeOff)
	// If a cancel has ended that, undoing takes it up again.
	if ctx.Err() == nil {
		s.callOff(ctx)
	}
}

// callOff ends a cutover that left the source running.
func (s *shutdown) callOff(ctx workflow.Context) {
	// A cancel must not cut short what puts the source back into service.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	s.hooks.afterRollback(ctx, false)
	// The next try then makes a new request for slots, whose number gives its hooks new Jobs.
	s.slots.Release(ctx)
	s.tracker.AnnouncePutOff(ctx)
}
