package wave

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/workflows/inbox"
)

// considerRollback cancels what has not committed, since the wave may not have heard yet which has.
// It leaves alone what an earlier wave imported.
func (v *wave) considerRollback(ctx workflow.Context, s scope) (func(), *api.Error) {
	groups := slices.DeleteFunc(slices.Clone(s.groups), func(g *group) bool {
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
			g.rollback, g.rollbackRepeated = new(forImport(s.Decision)), false
			for _, m := range g.imports {
				v.cancelImport(ctx, m, s.Decision)
			}
			g.tellRollback(ctx)
		}
		v.Notice(ctx, "%s is to be rolled back%s.", s.subject(), inbox.Attribution(s.Decision))
	}, nil
}

// onTarget is also true of an import that was terminated, which may be.
func (m *waveImport) onTarget() bool {
	return m.entry.Active == api.SideTarget && !m.entry.AlreadyImported || m.entry.Active == "" && m.entry.Error != nil && m.entry.Error.Code == api.CodeTerminated
}

func (g *group) tellRollback(ctx workflow.Context) {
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
			if !g.rollbackRepeated {
				g.rollbackRepeated = true
				g.tellRollback(ctx)
			}
			continue
		case first.App != "":
			ref := api.AppRef{Wave: v.status.ID, App: first.App, By: d.By, Ticket: d.Ticket, Reason: d.Reason}
			v.reversals = append(v.reversals, startRollback(ctx, api.WorkflowRollbackApp, api.AppRollbackID(ref.Wave, ref.App), ref))
		default:
			ref := api.ImportRef{ID: first.entry.ID, By: d.By, Ticket: d.Ticket, Reason: d.Reason}
			v.reversals = append(v.reversals, startRollback(ctx, api.WorkflowRollback, api.SequelID(api.WorkflowRollback, ref.ID), ref))
		}
		g.rollback = nil
		v.scheduler.Fail(g.index)
	}
}
