package wave

import (
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/consent"
	"github.com/vmferry/vmferry/internal/view/present"
	"github.com/vmferry/vmferry/internal/wave/calendar"
	"github.com/vmferry/vmferry/internal/wave/schedule"
	"github.com/vmferry/vmferry/workflows/inbox"
	"github.com/vmferry/vmferry/workflows/status"
)

// describe brings the status up to date with the scheduler's last decisions.
func (v *wave) describe(ctx workflow.Context) {
	s := &v.status
	s.WaitingFor, s.Window, v.page.windows = "", nil, v.scheduler.Windows(workflow.Now(ctx))
	if len(v.page.windows) > 0 {
		if span := v.page.windows[0]; span.End.Before(calendar.Forever) {
			s.Window = &api.WindowStatus{Opens: span.Start.In(v.calendar.Zone()), Closes: span.End.In(v.calendar.Zone())}
		} else if span.Start.After(workflow.Now(ctx)) {
			s.Window = &api.WindowStatus{Opens: span.Start.In(v.calendar.Zone())}
		}
	}
	var first *waveImport
	for _, m := range v.imports {
		m.entry.AwaitsApproval = false
		if m.ended || m.entry.Admitted {
			continue
		}
		wait := v.scheduler.Waiting(m.index)
		m.entry.AwaitsApproval = v.awaitsApproval(ctx, m, wait)
		m.entry.WaitingFor = v.explain(ctx, m, wait)
		if m.child == nil {
			m.entry.Phase = api.PhasePending
			if wait.Reason == schedule.ForConsent || wait.Reason == schedule.ForTime {
				m.entry.Phase = api.PhaseAwaitingCutover
			}
		}
		if first == nil || wait.Reason < v.scheduler.Waiting(first.index).Reason {
			first = m
		}
	}
	s.Totals, s.Approvals = api.TotalsOf(s.Imports), v.approvals()
	phase := api.PhaseRunning
	switch {
	case v.finished():
		return
	case v.cancel != nil && s.Totals.NeedsAttention == 0:
		phase, s.WaitingFor = api.PhaseRestoring, "its imports to be undone, or to finish if they have committed"
	case v.cancel == nil && (v.paused || v.budget.spent) && (first != nil || s.Totals.NeedsAttention == 0):
		phase, s.WaitingFor = api.PhasePaused, v.resumption()
		if v.pausedFor != "" {
			s.WaitingFor += " (" + v.pausedFor + ")"
		}
	case s.Totals.NeedsAttention > 0:
		phase, s.WaitingFor = api.PhaseNeedsAttention, "someone to see to the imports that need attention"
	case s.Totals.Working == 0 && first != nil:
		phase, s.WaitingFor = api.PhaseAwaitingCutover, first.entry.WaitingFor
	}
	v.enter(ctx, phase)
	v.Show(ctx)
}

func (v *wave) awaitsApproval(ctx workflow.Context, m *waveImport, wait schedule.Wait) bool {
	return wait.Reason == schedule.ForConsent && !m.canceled && !v.waitsOnlyForEarlierApp(ctx, m.group)
}

// approvals lists the first few different ones, so that the status fits a payload.
func (v *wave) approvals() (list []api.WaveApproval) {
	const most = 10
	for _, m := range v.imports {
		if m.approval == nil {
			continue
		}
		at := slices.IndexFunc(list, func(listed api.WaveApproval) bool { return sameApproval(listed.Approval, *m.approval) })
		if at >= 0 {
			list[at].VMs++
		} else if len(list) < most {
			list = append(list, api.WaveApproval{Approval: *m.approval, VMs: 1})
		}
	}
	return list
}

func sameApproval(a, b api.Approval) bool {
	return a.By == b.By && a.Ticket == b.Ticket && a.GivenAt.Equal(b.GivenAt) && a.At.Equal(b.At) && a.Expires.Equal(b.Expires)
}

func (v *wave) resumption() string {
	if v.budget.spent {
		return "resume or cancel: the failure budget is spent"
	}
	return "resume: the wave is paused"
}

func (v *wave) explain(ctx workflow.Context, m *waveImport, wait schedule.Wait) string {
	switch reason := wait.Reason; {
	case m.canceled || reason == schedule.Doomed:
		return "its copy to be discarded"
	case reason == schedule.ForResume && (v.paused || v.budget.spent):
		return v.resumption()
	case reason == schedule.ForResume:
		return "resume: it was deferred or paused"
	case reason == schedule.ForConsent && v.waitsOnlyForEarlierApp(ctx, m.group):
		return "app " + v.earlier.awaitedBy(m.group) + " of an earlier wave to move"
	case reason == schedule.ForConsent:
		return v.explainConsent(ctx, m)
	case reason == schedule.ForTime && slices.ContainsFunc(v.page.windows, func(span calendar.Span) bool { return span.Start.Equal(wait.At) }):
		return "the window that opens " + v.when(wait.At)
	case reason == schedule.ForTime:
		return "its time, " + v.when(wait.At)
	case reason == schedule.ForGroup:
		return v.groups[wait.Group].imports[0].Label() + " to move"
	case reason == schedule.ForMembers:
		return "the other VMs of its app to be ready"
	case reason == schedule.NoWindow:
		return "a window of " + v.scheduler.Estimate(m.group.index).Window.String() + ": none that is left is so long"
	case wait.Resource.Kind == schedule.Concurrency:
		return "its turn (maxConcurrent)"
	case wait.Resource.Kind == schedule.Quota:
		return "room in quota " + wait.Resource.Name
	}
	return "free slots on " + string(wait.Resource.Kind) + " " + wait.Resource.Name
}

func (m *waveImport) lacksApproval(now time.Time) bool {
	return !m.ended && (m.approval == nil && m.needsApproval || consent.Expired(m.approval, now))
}

func (v *wave) explainConsent(ctx workflow.Context, m *waveImport) string {
	lacks := func(m *waveImport) bool { return m.lacksApproval(workflow.Now(ctx)) }
	if lacks(m) && m.setback != nil {
		return "a new approval, after " + string(m.setback.Code)
	} else if lacks(m) {
		return "approval of the cutover"
	}
	if at := slices.IndexFunc(m.group.imports, lacks); at >= 0 {
		return "approval of the cutover of " + m.group.imports[at].entry.Source.Name
	}
	return "a new approval: this one expires before its window"
}

func (v *wave) when(at time.Time) string { return present.Moment(at.In(v.calendar.Zone())) }

// outcome sums the wave up. An import that a person canceled or rolled back is no failure.
func (v *wave) outcome(failure *api.Error) api.Phase {
	s := &v.status
	s.Totals = api.TotalsOf(s.Imports)
	counts := present.Totals(s.Totals) + "."
	switch {
	case failure != nil && failure.Code == api.CodeCanceled:
		s.Error = api.Errorf(api.CodeCanceled, "The wave was canceled. Nothing was changed.")
		return api.PhaseCanceled
	case failure != nil:
		s.Error = api.Errorf(failure.Code, "%s Nothing was changed.", failure.Message)
		return api.PhaseFailed
	case v.cancel != nil:
		s.Error = api.Errorf(api.CodeCanceled, "The wave was canceled%s. %s", inbox.Attribution(*v.cancel), counts)
		return api.PhaseCanceled
	case s.Totals.Failed > 0 || slices.ContainsFunc(v.imports, (*waveImport).troubled):
		s.Error = api.Errorf(api.CodeImportsFailed, "%s Fix the causes and start the wave again: it takes only what is not yet imported.", counts)
		if s.Totals.RolledBack > 0 {
			s.Error.Message += " What was rolled back needs `vmferry retry` instead."
		}
		return api.PhaseFailed
	case s.Totals.Held > 0 && (v.doc.Batch == 0 || s.Totals.Succeeded == 0):
		// A batch that has moved others in their place has done what it was asked to.
		s.Error = api.Errorf(api.CodeReleaseNeeded, "%s Release those that are to move, as their entries say, and start the wave again.", counts)
		return api.PhaseFailed
	case s.Totals.Succeeded == 0 && s.Totals.VMs > 0:
		s.Error = api.Errorf(api.CodeCanceled, "%s", counts)
		return api.PhaseCanceled
	case s.Totals.VMs == 0:
		s.Message = "Every VM of the wave is imported already. If a schedule started this, it can be deleted."
	default:
		s.Message = counts
	}
	return api.PhaseSucceeded
}

func (v *wave) enter(ctx workflow.Context, phase api.Phase) {
	if v.status.Phase != phase {
		v.status.Phase = phase
		workflow.GetLogger(ctx).Info("Wave phase", "phase", phase)
		v.attributes.Publish(ctx, phase, v.status.ID)
	}
}

// Notice implements inbox.Display.
func (v *wave) Notice(ctx workflow.Context, format string, args ...any) {
	v.status.Notices = status.AddNotice(ctx, v.status.Notices, format, args...)
}

// noteRehearsal shows a result that has come since the survey.
func (v *wave) noteRehearsal(news activities.RehearsalNews) {
	for _, m := range v.imports {
		if shown := m.entry; shown.Source.ID == news.Source.ID && shown.Source.VCenter == news.Source.VCenter {
			shown.Rehearsed = &news.Last
			if news.Last.Passed && len(shown.Warnings) > 0 && strings.Contains(shown.Warnings[0], string(api.CodeRehearsalNeeded)) {
				shown.Warnings = nil
			}
		}
	}
}
