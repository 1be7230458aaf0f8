package vmimport

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/consent"
	"github.com/vmferry/vmferry/internal/rules/stage"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/internal/wave/schedule"
	"github.com/vmferry/vmferry/workflows/inbox"
	"github.com/vmferry/vmferry/workflows/membership"
	"github.com/vmferry/vmferry/workflows/status"
	"github.com/vmferry/vmferry/workflows/version"
)

// approvals keeps an import's consent up to date with what people and its wave say, and asks them for what it lacks.
type approvals struct {
	tracker *status.Tracker
	state   *stage.State
	// consent is changed only through set.
	consent consent.Consent
	// wave is nil for an import on its own.
	wave *waveLink
	// announced is true while the webhooks have been told that approval is needed.
	announced bool

	withdrawalsLast, approvalsExpire version.Change
}

func newApprovals(tracker *status.Tracker, state *stage.State) *approvals {
	return &approvals{tracker: tracker, state: state, withdrawalsLast: version.Change{ID: "withdrawals-last"}, approvalsExpire: version.Change{ID: "approvals-expire"}}
}

func (a *approvals) set(next consent.Consent) { a.consent, a.tracker.Approval = next, next.Approval }

func (a *approvals) require(needed bool) { a.set(a.consent.Needing(needed)) }

// replace is for an approval that is not a person's decision, and so is not checked against the standing one.
func (a *approvals) replace(approval *api.Approval) {
	next := a.consent
	next.Approval = approval
	a.set(next)
}

// limit gives the default expiry to an approval that says nothing of its end. A wave sees to that for its own.
func (a *approvals) limit(ctx workflow.Context) {
	if a.wave == nil && consent.LacksExpiry(a.consent.Approval) && a.approvalsExpire.Applies(ctx) {
		a.replace(consent.WithDefaultExpiry(*a.consent.Approval))
	}
}

// check drops an approval that has expired, and reports whether the source may be shut down now.
func (a *approvals) check(ctx workflow.Context) (allowed bool) {
	a.limit(ctx)
	next, expired := a.consent.DropExpired(workflow.Now(ctx))
	if expired != nil {
		a.set(next)
		a.tracker.Notice(ctx, "The approval expired at %s before the cutover could begin.", api.FormatTime(expired.Expires))
	}
	return a.consent.Allows(workflow.Now(ctx))
}

// spend uses the approval up, so that the next try at the cutover needs another.
func (a *approvals) spend(ctx workflow.Context) {
	had := a.consent.Approval != nil
	a.set(a.consent.Spend())
	if had {
		a.tracker.Notice(ctx, "The cutover needs a new approval.")
	}
}

// announceWait tells the webhooks once for each time that an approval is needed. A wave speaks for its own imports.
func (a *approvals) announceWait(ctx workflow.Context) {
	needed := a.wave == nil && a.consent.Approval == nil
	if needed && !a.announced {
		a.tracker.AnnounceApprovalNeeded(ctx)
	}
	a.announced = needed
}

// Consider implements control.Approvals.
func (a *approvals) Consider(ctx workflow.Context, name string, d api.Decision) (func(), *api.Error) {
	if a.wave != nil && name == api.SignalCutover {
		return nil, api.Errorf(api.CodeRefused, "The import belongs to a wave, which keeps its windows and order. Approve it there: `vmferry approve %s --vm %s`.",
			text.Shell(a.tracker.Wave), a.wave.vm.Source.ID)
	}
	takesEffect, refusal := a.state.Takes(name, a.tracker.ImportStatus)
	if !takesEffect {
		return inbox.NoChange, refusal
	}
	if name == api.SignalWithdraw {
		return func() { a.withdraw(ctx, d) }, nil
	}
	approval, refusal := consent.ApprovalOf(d, workflow.Now(ctx))
	if refusal != nil {
		return nil, refusal
	}
	_, refusal = a.consent.Approve(approval, workflow.Now(ctx))
	return func() { a.approve(ctx, approval) }, refusal
}

func (a *approvals) approve(ctx workflow.Context, approval api.Approval) {
	// One that has stood since before an upgrade may turn out to have expired, and the new one then takes its place.
	a.limit(ctx)
	next, _ := a.consent.Approve(approval, workflow.Now(ctx)) // Consider has seen to the refusal
	a.set(next)
	a.limit(ctx)
}

func (a *approvals) withdraw(ctx workflow.Context, d api.Decision) {
	next, had := a.consent.Withdraw(), a.wave != nil || a.consent.Approval != nil
	if !a.withdrawalsLast.Applies(ctx) {
		// In older histories a withdrawal did no more than take an approval away.
		if !had {
			return
		}
		next.Withdrawn = false
	}
	switch {
	case had:
		a.tracker.Notice(ctx, "The approval was withdrawn%s.", inbox.Attribution(d))
	case !a.consent.Withdrawn:
		a.tracker.Notice(ctx, "The cutover was held back%s. It needs an approval, even if the source is off.", inbox.Attribution(d))
	}
	a.set(next)
}

// Withdrawn implements control.Approvals.
func (a *approvals) Withdrawn() bool { return a.consent.Withdrawn }

// Suggest implements control.Approvals.
func (a *approvals) Suggest(ctx workflow.Context, page *status.Page) {
	switch {
	case a.wave != nil:
		page.Add("\nIts wave, " + text.Markdown(a.tracker.Wave) + ", takes the approval of the cutover.\n")
	case a.consent.Approval != nil:
		page.Suggest(ctx, "To take the approval back", api.SignalWithdraw)
	case a.consent.NeedsApproval:
		page.Suggest(ctx, "To shut the source down and cut over", api.SignalCutover)
	}
}

// ReceivePermits implements control.Approvals.
func (a *approvals) ReceivePermits() {
	for _, permit := range a.wave.receive() {
		switch {
		case permit.Number <= a.consent.Permit.Number:
		case a.state.Stage.Revocable():
			measured, _ := measuredDowntime(a.tracker.Precopy)
			a.set(a.consent.WithPermit(permit, measured))
		default:
			a.set(a.consent.WithLatePermit(permit))
		}
	}
}

// requestPermit gives back a permit that the import cannot use, and asks its wave for one for the next task.
// It returns true if it has sent a request, since anything may have changed while it waited for that.
func (a *approvals) requestPermit(ctx workflow.Context, next schedule.Task) (sent bool) {
	request := membership.Request{Permit: a.consent.Permit.Number, Next: next, Spent: a.consent.Spent}
	if a.wave == nil || a.wave.lastRequest == request {
		return false
	}
	report := membership.Report{Request: request, NeedsApproval: a.consent.NeedsApproval, Setback: a.wave.setback}
	a.wave.lastRequest, a.wave.setback = request, nil
	a.set(a.consent.ReturnPermit())
	// Continuing as new would drop a signal that is still on its way. If the wave is gone, a cancel follows.
	_ = report.Send(ctx, a.tracker.ImportStatus).Get(ctx, nil)
	return true
}

// measuredDowntime is what a timed refresh says of the last copy. The first copy says nothing of it.
func measuredDowntime(precopy *api.Precopy) (downtime time.Duration, measured bool) {
	if precopy == nil || precopy.Copies <= 1 {
		return 0, false
	}
	return precopy.ExpectedDowntime.Value(), true
}
