package workflows

import (
	"encoding/json"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/calendar"
)

// A signal that was meant to hold something back pauses the wave if it cannot be read. To take it as meant for every VM could discard weeks of copies.
var waveDecisions = []decision{
	{api.SignalCutover, "Approve shutting the sources down: all, or those of one app or vm.", ""},
	{api.SignalResume, "End a pause or a deferral, and renew a spent failure budget.", ""},
	{api.SignalWithdraw, "Take back approvals.", api.SignalPause},
	{api.SignalDefer, "Put cutovers off until at, or else past the open or next window.", api.SignalPause},
	{api.SignalPause, "Stop admissions. Cutovers that have begun go on.", api.SignalPause},
	{api.SignalCancel, "Undo the imports that have not committed.", api.SignalPause},
	{api.SignalRollback, "Go back to the sources of the imports that have committed.", api.SignalPause},
	{api.SignalAccept, "Keep targets that have not passed verification.", ""},
}

// scope is what a decision is about.
type scope struct {
	api.Decision
	whole   bool
	imports []*waveImport
	// groups are those of the imports. A decision other than an approval binds a VM's whole app.
	groups []*waveGroup
}

func (v *wave) consider(ctx workflow.Context, name string, payload json.RawMessage) (func(), *api.Error) {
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
		apply = noChange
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
		v.stirred = true
	}, refusal
}

func (v *wave) answer(ctx workflow.Context, _ string) (any, *api.Error) {
	// Nothing cancels this wait.
	_ = workflow.Await(ctx, func() bool { return !v.stirred || v.status.Phase.Ended() })
	return v.status, nil
}

func (v *wave) scopeOf(name string, payload json.RawMessage) (s scope, refusal *api.Error) {
	if refusal = read(payload, &s.Decision); refusal != nil {
		return s, refusal
	}
	var given struct{ App, VM *string }
	//workflowcheck:ignore encoding/json only caches what it learns of types
	_ = json.Unmarshal(payload, &given) // it has just been read
	switch s.whole = s.App == "" && s.VM == ""; {
	case s.whole && (given.App != nil || given.VM != nil):
		return s, api.Errorf(api.CodeInvalidInput, "app or vm is empty. Name one, or leave it out to mean the whole wave.")
	case name != api.SignalCutover && (s.Expires != "" || s.At != "" && name != api.SignalDefer):
		return s, api.Errorf(api.CodeInvalidInput, "Only cutover takes at and expires, and defer takes at.")
	case v.scheduler == nil || v.status.Phase.Ended():
		return s, api.Errorf(api.CodeRefused, "It is too late: the wave has ended.")
	}
	for _, m := range v.imports {
		if s.whole || s.App != "" && m.App == s.App || s.VM != "" && (m.entry.ID == s.VM || m.entry.Source.Is(s.VM)) {
			if s.imports = append(s.imports, m); !slices.Contains(s.groups, m.group) {
				s.groups = append(s.groups, m.group)
			}
		}
	}
	switch {
	case s.App != "" && s.imports == nil:
		return s, api.Errorf(api.CodeImportNotFound, "The wave has no app %.80q. Its status lists those that it has.", s.App)
	case s.VM != "" && s.imports == nil:
		return s, api.Errorf(api.CodeImportNotFound, "The wave has no VM %.80q. Its status lists those that it has.", s.VM)
	case s.VM != "" && len(s.imports) > 1:
		return s, api.Errorf(api.CodeVMAmbiguous, "The wave has %d VMs named %.80q. Name one by its id, such as %s.", len(s.imports), s.VM, s.imports[0].entry.Source.ID)
	}
	return s, nil
}

// considerApproval never replaces an approval that stands, so that one for the whole wave cannot bring a timed one forward.
func (v *wave) considerApproval(ctx workflow.Context, s scope) (func(), *api.Error) {
	approval, failure := v.timed(ctx, s)
	if failure != nil {
		return nil, failure
	}
	var lacking []*waveImport
	differs := false
	for _, m := range s.imports {
		if !m.ended && (m.approval == nil || expired(ctx, m.approval)) {
			lacking = append(lacking, m)
		} else if !m.ended {
			differs = differs || !sameTerms(*m.approval, approval)
		}
	}
	if lacking == nil && differs {
		return nil, errOtherTerms
	}
	return func() {
		for _, m := range lacking {
			m.approval, m.setback = &approval, nil
		}
		if !s.whole {
			s.groups[0].hold = hold{}
		}
		v.notice(ctx, "%s was approved%s.", s.subject(), attribution(s.Decision))
		if differs {
			v.notice(ctx, "VMs that were approved before, on other terms, keep those.")
		}
	}, nil
}

// timed reads a decision's times. It refuses one after the last window, which would make the wave give up its copies.
func (v *wave) timed(ctx workflow.Context, s scope) (api.Approval, *api.Error) {
	approval, failure := approvalOf(ctx, s.Decision)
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

func (s scope) subject() string {
	switch {
	case s.whole:
		return "The wave"
	case s.App != "":
		return "App " + s.App
	}
	return s.imports[0].entry.Source.Name
}

func (v *wave) resume(ctx workflow.Context, s scope) {
	if s.whole {
		if v.hold = (hold{}); v.budget.spent {
			v.budget.spent, v.budget.forgiven = false, v.budget.failures
		}
	} else {
		s.groups[0].hold = hold{}
	}
	v.notice(ctx, "%s was resumed%s.", s.subject(), attribution(s.Decision))
}

// considerHold takes the decisions that keep a source running.
func (v *wave) considerHold(ctx workflow.Context, name string, s scope) (func(), *api.Error) {
	target, until, refusal := &v.hold, time.Time{}, (*api.Error)(nil)
	if !s.whole {
		target = &s.groups[0].hold
	}
	if name == api.SignalDefer {
		if until, refusal = v.deferral(ctx, s); refusal != nil {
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
			target.paused = true
		default:
			target.until, did = until, "deferred until "+v.when(until)
		}
		for _, g := range s.groups {
			v.revoke(ctx, g)
		}
		v.notice(ctx, "%s was %s%s.%s", s.subject(), did, attribution(s.Decision), s.caveat(name))
	}, nil
}

func (s scope) caveat(name string) string {
	if name != api.SignalCancel && slices.ContainsFunc(s.groups, func(g *waveGroup) bool {
		return g.cutover != nil && slices.ContainsFunc(g.imports, func(m *waveImport) bool { return !m.ended })
	}) {
		return " A cutover whose shutdown has begun goes on: only cancel undoes it."
	}
	return ""
}

// deferral returns zero where there is no later window to wait for, which means until resume.
func (v *wave) deferral(ctx workflow.Context, s scope) (time.Time, *api.Error) {
	now := workflow.Now(ctx)
	if s.At != "" {
		approval, failure := v.timed(ctx, s)
		if failure == nil && !approval.At.After(now) {
			failure = api.Errorf(api.CodeInvalidInput, "at has passed. Give a later time, or none to skip a window.")
		}
		return approval.At, failure
	}
	// Repeating it skips the same window, and not one more.
	ahead := v.calendar.Ahead(now)
	if len(v.doc.Windows) == 0 || len(ahead) < 2 || slices.ContainsFunc(s.groups, func(g *waveGroup) bool { return !v.fits(g, ahead, ahead[0].End) }) {
		return time.Time{}, nil
	}
	return ahead[0].End, nil
}

func (v *wave) fits(g *waveGroup, windows []calendar.Span, from time.Time) bool {
	need := v.scheduler.Estimate(g.index).Window
	_, fits := calendar.Fit(windows, from, need)
	return fits || need == 0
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

// considerRollback cancels what has not committed, since the wave may not have heard yet which has.
// It leaves alone what an earlier wave imported.
func (v *wave) considerRollback(ctx workflow.Context, s scope) (func(), *api.Error) {
	groups := slices.DeleteFunc(slices.Clone(s.groups), func(g *waveGroup) bool {
		return !slices.ContainsFunc(g.imports, func(m *waveImport) bool { return m.onTarget() || !m.ended && g.cutover != nil })
	})
	if len(groups) == 0 && !s.whole {
		return nil, api.Errorf(api.CodeRefused, "This wave has not committed that. Before the commit, use cancel.")
	}
	return func() {
		if s.whole {
			v.cancelAll(ctx, s.Decision)
		}
		for _, g := range groups {
			g.rollback, g.nudged = new(forImport(s.Decision)), false
			for _, m := range g.imports {
				v.cancelImport(ctx, m, s.Decision)
			}
			g.tellRollback(ctx)
		}
		v.notice(ctx, "%s is to be rolled back%s.", s.subject(), attribution(s.Decision))
	}, nil
}

// onTarget is also true of an import that was terminated, which may be.
func (m *waveImport) onTarget() bool {
	return m.entry.Active == api.SideTarget && !m.entry.AlreadyImported || m.entry.Active == "" && m.entry.Error != nil && m.entry.Error.Code == api.CodeTerminated
}

func (g *waveGroup) tellRollback(ctx workflow.Context) {
	for _, m := range g.imports {
		if !m.ended && m.child != nil {
			m.signal(ctx, api.SignalRollback, *g.rollback)
		}
	}
}

// pursueRollbacks sees to the rollbacks that an import could not take: in the middle of its commit, or once it was ending.
func (v *wave) pursueRollbacks(ctx workflow.Context) {
	for _, g := range v.groups {
		d, first := g.rollback, g.imports[0]
		switch {
		case d == nil || !slices.ContainsFunc(g.imports, (*waveImport).onTarget):
			continue
		case slices.ContainsFunc(g.imports, func(m *waveImport) bool { return !m.ended }):
			if !g.nudged {
				g.nudged = true
				g.tellRollback(ctx)
			}
			continue
		case first.App != "":
			ref := api.AppRef{Wave: v.status.ID, App: first.App, By: d.By, Ticket: d.Ticket, Reason: d.Reason}
			v.errands = append(v.errands, startSequel(ctx, api.WorkflowRollbackApp, api.AppRollbackID(ref.Wave, ref.App), ref))
		default:
			ref := api.ImportRef{ID: first.entry.ID, By: d.By, Ticket: d.Ticket, Reason: d.Reason}
			v.errands = append(v.errands, startSequel(ctx, api.WorkflowRollback, api.SequelID(api.WorkflowRollback, ref.ID), ref))
		}
		g.rollback = nil
		v.scheduler.Fail(g.index)
	}
}
