package wave

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/consent"
	"github.com/vmferry/vmferry/internal/wave/calendar"
	"github.com/vmferry/vmferry/workflows/inbox"
)

// considerApproval never replaces an approval that stands, so that one for the whole wave cannot bring a timed one forward.
func (v *wave) considerApproval(ctx workflow.Context, s scope) (func(), *api.Error) {
	approval, failure := v.readTimes(ctx, s)
	if failure != nil {
		return nil, failure
	}
	var lacking []*waveImport
	differs := false
	for _, m := range s.imports {
		if !m.ended && !consent.Stands(m.approval, workflow.Now(ctx)) {
			lacking = append(lacking, m)
		} else if !m.ended {
			differs = differs || !consent.SameTerms(*m.approval, approval)
		}
	}
	if lacking == nil && differs {
		return nil, consent.ErrOtherTerms
	}
	return func() {
		for _, m := range lacking {
			m.approval, m.setback = &approval, nil
		}
		if !s.whole {
			s.groups[0].hold = hold{}
		}
		v.Notice(ctx, "%s was approved%s.", s.subject(), inbox.Attribution(s.Decision))
		if differs {
			v.Notice(ctx, "VMs that were approved before, on other terms, keep those.")
		}
	}, nil
}

// readTimes reads a decision's times. It refuses one after the last window, which would make the wave give up its copies.
func (v *wave) readTimes(ctx workflow.Context, s scope) (api.Approval, *api.Error) {
	approval, failure := consent.ApprovalOf(s.Decision, workflow.Now(ctx))
	if failure != nil || approval.At.IsZero() {
		return approval, failure
	}
	ahead, later := v.calendar.Ahead(workflow.Now(ctx)), v.calendar.Ahead(approval.At)
	for _, g := range s.groups {
		if v.fits(g, ahead, workflow.Now(ctx)) && !v.fits(g, later, approval.At) {
			return approval, api.Errorf(api.CodeWindowUnavailable, "No window after %s is long enough for %s. Give an earlier time.", v.when(approval.At), g.imports[0].Label())
		}
	}
	return approval, nil
}

func (v *wave) resume(ctx workflow.Context, s scope) {
	if s.whole {
		v.hold = hold{}
		if v.budget.spent {
			v.budget.spent, v.budget.forgiven = false, v.budget.failures
		}
	} else {
		s.groups[0].hold = hold{}
	}
	v.Notice(ctx, "%s was resumed%s.", s.subject(), inbox.Attribution(s.Decision))
}

// considerHold takes the decisions that keep a source running.
func (v *wave) considerHold(ctx workflow.Context, name string, s scope) (func(), *api.Error) {
	target, until, refusal := &v.hold, time.Time{}, (*api.Error)(nil)
	if !s.whole {
		target = &s.groups[0].hold
	}
	if name == api.SignalDefer {
		until, refusal = v.deferral(ctx, s)
		if refusal != nil {
			return nil, refusal
		}
	}
	return func() {
		did := "paused"
		switch {
		case name == api.SignalCancel:
			did = "canceled"
			for _, m := range s.groups[0].imports {
				v.cancelImport(ctx, m, s.Decision)
			}
		case name == api.SignalWithdraw:
			did = "held, and its approval withdrawn"
			for _, m := range s.imports {
				m.approval, m.needsApproval = nil, true
			}
		case until.IsZero():
			target.paused, target.pausedFor = true, s.Reason
		default:
			target.until, did = until, "deferred until "+v.when(until)
		}
		for _, g := range s.groups {
			v.revoke(ctx, g)
		}
		v.Notice(ctx, "%s was %s%s.%s", s.subject(), did, inbox.Attribution(s.Decision), s.caveat(name))
	}, nil
}

func (s scope) caveat(name string) string {
	if name != api.SignalCancel && slices.ContainsFunc(s.groups, func(g *group) bool {
		return g.cutover != nil && slices.ContainsFunc(g.imports, func(m *waveImport) bool { return !m.ended })
	}) {
		return " A cutover whose shutdown has begun goes on: only cancel undoes it." + s.caveatForApps()
	}
	return ""
}

func (s scope) caveatForApps() string {
	if slices.ContainsFunc(s.groups, func(g *group) bool { return g.cutover != nil && g.imports[0].App != "" }) {
		return " An app whose cutover has begun, and has stopped no source yet, is canceled."
	}
	return ""
}

// deferral returns zero where there is no later window to wait for, which means until resume.
func (v *wave) deferral(ctx workflow.Context, s scope) (time.Time, *api.Error) {
	now := workflow.Now(ctx)
	if s.At != "" {
		approval, failure := v.readTimes(ctx, s)
		if failure == nil && !approval.At.After(now) {
			failure = api.Errorf(api.CodeInvalidInput, "at has passed. Give a later time, or none to skip a window.")
		}
		return approval.At, failure
	}
	// Repeating it skips the same window, and not one more.
	ahead := v.calendar.Ahead(now)
	if len(v.doc.Windows) == 0 || len(ahead) < 2 || slices.ContainsFunc(s.groups, func(g *group) bool { return !v.fits(g, ahead, ahead[0].End) }) {
		return time.Time{}, nil
	}
	return ahead[0].End, nil
}

func (v *wave) fits(g *group, windows []calendar.Span, from time.Time) bool {
	need := v.scheduler.Estimate(g.index).Window
	_, fits := calendar.Fit(windows, from, need)
	return fits || need == 0
}
