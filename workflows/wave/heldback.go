package wave

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
)

// answerShutdowns lets the step that is about to stop a source hear of a hold that the wave has yet to pass on to its import.
func (v *wave) answerShutdowns(ctx workflow.Context) error {
	heldBack := func(id string) (bool, error) {
		m := v.importOf(id)
		return m != nil && v.heldByPeople(ctx, m.group), nil
	}
	return workflow.SetQueryHandlerWithOptions(ctx, activities.QueryHeldBack, heldBack, workflow.QueryHandlerOptions{Description: "Asked by the shutdown of each VM."})
}

// heldByPeople leaves out a spent failure budget, which lets the cutovers that have begun go on.
func (v *wave) heldByPeople(ctx workflow.Context, g *group) bool {
	now := workflow.Now(ctx)
	return v.cancel != nil || v.holds(now) || g.holds(now) || slices.ContainsFunc(g.imports, func(m *waveImport) bool {
		return m.canceled || !m.ended && (m.approval == nil && m.needsApproval || m.approval != nil && m.approval.At.After(now))
	})
}
