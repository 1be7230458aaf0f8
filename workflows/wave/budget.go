package wave

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/text"
)

// budget counts the groups that have failed or need attention.
type budget struct {
	// failures is how many there are now, and forgiven how many there were at the last resume.
	forgiven, failures int
	spent              bool
}

func (m *waveImport) troubled() bool {
	return m.setback != nil && !m.ended || m.entry.Error != nil && m.entry.Error.Code != api.CodeCanceled && m.entry.Error.Code != api.CodeDependencyFailed &&
		m.entry.Phase != api.PhaseHeld
}

func (v *wave) chargeBudget(ctx workflow.Context) {
	b := &v.budget
	b.failures = 0
	for _, g := range v.groups {
		if !g.leftAlone && slices.ContainsFunc(g.imports, (*waveImport).troubled) {
			b.failures++
		}
	}
	b.forgiven = min(b.forgiven, b.failures)
	if v.doc.FailureBudget == nil {
		return
	}
	v.status.FailuresLeft = new(*v.doc.FailureBudget + b.forgiven - b.failures)
	if *v.status.FailuresLeft < 0 && !b.spent && !v.finished() {
		b.spent = true
		v.Notice(ctx, "The failure budget of %d is spent. Nothing more is admitted until resume.", *v.doc.FailureBudget)
		v.announce(ctx, api.EventBudgetSpent, "has spent its failure budget, and admits nothing more. Go on with: vmferry resume %s", text.Shell(v.status.ID))
		for _, g := range v.groups {
			v.revoke(ctx, g)
		}
	}
}
