package vmimport

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/wave/schedule"
	"github.com/vmferry/vmferry/workflows/control"
	"github.com/vmferry/vmferry/workflows/slots"
	"github.com/vmferry/vmferry/workflows/status"
	"github.com/vmferry/vmferry/workflows/step"
)

// errHistoryFull asks for the workflow to continue as new. It is compared by identity.
var errHistoryFull = &api.Error{}

// maxHistory is where a waiting import starts a new history, well below Temporal's own suggestion.
const maxHistory = 1000

// waiter waits for consent on timers and signals, which cost nothing however long it takes.
type waiter struct {
	tracker   *status.Tracker
	control   *control.Control
	approvals *approvals
	slots     *slots.Holder
}

// wakeUp is what else ends a wait. Either field may be left out.
type wakeUp struct {
	at   time.Time
	when func() bool
}

// wait returns when the consent changes, when the approved time comes, or as wake says. The caller must then look again at all three.
// An import in a wave first asks for a permit for the next task.
func (w waiter) wait(ctx workflow.Context, next schedule.Task, wake wakeUp) *api.Error {
	requested := w.approvals.requestPermit(ctx, next)
	if requested {
		return nil
	}
	w.approvals.announceWait(ctx)
	before := w.approvals.consent
	switch {
	case before.InWave:
		w.tracker.WaitFor(ctx, "its wave, "+w.tracker.Wave)
	case before.Approval == nil:
		w.tracker.WaitFor(ctx, "approval of the cutover")
	default:
		w.tracker.WaitFor(ctx, "the approved time, "+api.FormatTime(before.Approval.At))
		if wake.at.IsZero() || before.Approval.At.Before(wake.at) {
			wake.at = before.Approval.At
		}
	}
	failure := sleep(ctx, wake.at, func() bool {
		return w.approvals.consent != before || wake.when != nil && wake.when() || w.historyFull(ctx)
	})
	if failure != nil || !w.historyFull(ctx) {
		return failure
	}
	// A signal that is not taken now would be lost with this history.
	w.control.Receive(ctx)
	if ctx.Err() != nil {
		return step.Canceled()
	}
	return errHistoryFull
}

func (w waiter) historyFull(ctx workflow.Context) bool {
	// A new run would neither finish a release of slots, which nobody else takes from an open import, nor send an event.
	if w.slots.Releasing() || w.tracker.Announcing() {
		return false
	}
	info := workflow.GetInfo(ctx)
	return info.GetContinueAsNewSuggested() || info.GetCurrentHistoryLength() > maxHistory
}

// whileConsented runs a step that waits, and cancels it if consent ends first. It then returns neither success nor a failure.
func whileConsented[In, Out any](ctx workflow.Context, a *approvals, s step.Step[In, Out], in In) (out Out, succeeded bool, failure *api.Error) {
	if ctx.Err() != nil {
		return out, false, step.Canceled()
	}
	waiting, stop := workflow.WithCancel(ctx)
	a.tracker.WaitFor(ctx, s.WaitingFor)
	future := s.Start(waiting, a.tracker, in)
	for failure == nil && !future.IsReady() {
		allowed := a.check(ctx)
		if !allowed {
			break
		}
		before := a.consent
		failure = sleep(ctx, before.Expires(), func() bool { return future.IsReady() || a.consent != before })
	}
	finished := future.IsReady()
	stop()
	out, failure = future.Get(ctx)
	switch {
	case ctx.Err() != nil:
		return out, false, step.Canceled()
	case !finished:
		return out, false, nil
	}
	return out, failure == nil, failure
}

// sleep waits for a condition, or until a time that is not zero.
func sleep(ctx workflow.Context, until time.Time, condition func() bool) *api.Error {
	var err error
	if until.IsZero() {
		err = workflow.Await(ctx, condition)
	} else {
		timer, stop := workflow.WithCancel(ctx)
		defer stop()
		_, err = workflow.AwaitWithOptions(timer, workflow.AwaitOptions{
			Timeout: until.Sub(workflow.Now(ctx)), TimerOptions: workflow.TimerOptions{Summary: "Wait for the cutover"},
		}, condition)
	}
	if err != nil || ctx.Err() != nil {
		return step.Canceled()
	}
	return nil
}
