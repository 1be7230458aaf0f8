package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

// errHistoryFull asks for the workflow to continue as new. It is compared by identity.
var errHistoryFull = &api.Error{}

// maxHistory is where a waiting import starts a new history, well below Temporal's own suggestion.
const maxHistory = 1000

// consents reports whether the source may be shut down now.
func (r *run) consents(ctx workflow.Context) bool {
	now, approval := workflow.Now(ctx), r.Status.Approval
	if !r.admitted(schedule.Cutover) {
		return false
	}
	if approval != nil && expired(ctx, approval) {
		r.Status.Approval = nil
		r.notice(ctx, "The approval expired at %s before the cutover could begin.", api.FormatTime(approval.Expires))
	}
	if r.Status.Approval == nil {
		return !r.Running
	}
	return !now.Before(approval.At)
}

// awaitConsent waits on timers and signals, which cost nothing. It may return
// with no Plan, which its caller then makes.
func (r *run) awaitConsent(ctx workflow.Context) *api.Error {
	if r.consents(ctx) {
		return nil
	}
	r.enter(ctx, api.PhaseAwaitingCutover)
	r.releaseSlots(ctx, schedule.Sample{})
	if r.Input.Warm {
		return r.awaitWarm(ctx)
	}
	return r.awaitCold(ctx)
}

// awaitCold drops the Plan during a long wait, because an idle one logs in to
// vCenter every three seconds. It has a new one made in time for an approved moment.
func (r *run) awaitCold(ctx workflow.Context) *api.Error {
	idleAt, lead := workflow.Now(ctx).Add(r.settings.IdlePlan), r.settings.IdlePlan/3
	for !r.consents(ctx) {
		now, approval := workflow.Now(ctx), r.Status.Approval
		soon := approval != nil && !now.Before(approval.At.Add(-lead))
		var failure *api.Error
		switch planned := r.CopyKey != ""; {
		case !planned && soon:
			return nil
		case !planned && approval != nil:
			failure = r.rest(ctx, approval.At.Add(-lead), nil)
		case !planned || soon:
			failure = r.rest(ctx, time.Time{}, nil)
		case now.Before(idleAt):
			failure = r.rest(ctx, idleAt, nil)
		default:
			failure = r.dropPlan(ctx)
		}
		if failure != nil {
			return failure
		}
	}
	return nil
}

// awaitWarm follows the copy's refreshes meanwhile, and ends if one fails.
func (r *run) awaitWarm(ctx workflow.Context) *api.Error {
	watch, stopWatching := workflow.WithCancel(ctx)
	defer stopWatching()
	var refresh workflow.Future
	for !r.consents(ctx) {
		if refresh == nil {
			refresh = begin(watch, r.timing, stepRefresh, r.copyInput(false))
		}
		if failure := r.rest(ctx, time.Time{}, refresh); failure != nil {
			return failure
		}
		if refresh.IsReady() {
			var copied activities.Copied
			if failure := stepRefresh.failure(refresh.Get(ctx, &copied)); failure != nil {
				return failure
			}
			r.learnCopy(ctx, copied)
			refresh = nil
		}
	}
	return nil
}

// rest returns when the approval changes or its time comes, at wakeAt if that is set, or when other is ready.
func (r *run) rest(ctx workflow.Context, wakeAt time.Time, other workflow.Future) *api.Error {
	if r.standDown(ctx) {
		return nil
	}
	r.announceWait(ctx)
	approval, changed := r.Status.Approval, r.consentChanges()
	r.waitFor(ctx, "approval of the cutover")
	if r.Member != nil {
		r.waitFor(ctx, "its wave, "+r.Status.Wave)
	} else if approval != nil {
		r.waitFor(ctx, "the approved time, "+api.FormatTime(approval.At))
		if wakeAt.IsZero() || approval.At.Before(wakeAt) {
			wakeAt = approval.At
		}
	}
	failure := sleep(ctx, wakeAt, func() bool {
		return changed() || other != nil && other.IsReady() || r.historyFull(ctx)
	})
	if failure != nil || !r.historyFull(ctx) {
		return failure
	}
	// A signal that is not taken now would be lost with this history.
	if r.receive(ctx); ctx.Err() != nil {
		return canceled()
	}
	return errHistoryFull
}

// consentChanges returns a condition that is true once anything that consents looks at has changed.
func (r *run) consentChanges() func() bool {
	type terms struct {
		approval *api.Approval
		running  bool
		member   member
	}
	now := func() terms { return terms{r.Status.Approval, r.Running, *cmp.Or(r.Member, &member{})} }
	before := now()
	return func() bool { return now() != before }
}

// whileConsented runs a step that waits, and ends it if consent ends first.
func (r *run) whileConsented(ctx workflow.Context, s step, argument, result any) (finished bool, failure *api.Error) {
	if ctx.Err() != nil {
		return false, canceled()
	}
	waiting, stop := workflow.WithCancel(ctx)
	r.waitFor(ctx, s.waitingFor)
	future := begin(waiting, r.timing, s, argument)
	for failure == nil && !future.IsReady() && r.consents(ctx) {
		changed := r.consentChanges()
		failure = sleep(ctx, cmp.Or(r.Status.Approval, &api.Approval{}).Expires, func() bool { return future.IsReady() || changed() })
	}
	finished = future.IsReady()
	stop()
	switch err := future.Get(ctx, result); {
	case ctx.Err() != nil:
		return false, canceled()
	case finished:
		return err == nil, s.failure(err)
	}
	return false, nil
}

func (r *run) historyFull(ctx workflow.Context) bool {
	// A new run would not finish the release, and nobody takes slots from a living holder. Nor would it send an event.
	if r.releasing != nil && !r.releasing.IsReady() || !r.herald.idle() {
		return false
	}
	info := workflow.GetInfo(ctx)
	return info.GetContinueAsNewSuggested() || info.GetCurrentHistoryLength() > maxHistory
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
		return canceled()
	}
	return nil
}
