// Package version lets a workflow that was open at an upgrade follow a new rule from then on.
package version

import (
	"fmt"

	"go.temporal.io/sdk/workflow"
)

// Change is a new rule that may begin to hold at any point of a run.
//
// A run keeps workflow.GetVersion's first answer for an id, so one that had passed the point under an older worker would
// never get the rule. A Change asks under a new id in each workflow task, until the answer is yes. That costs two events, once.
type Change struct {
	// ID is stored in histories.
	ID      string
	applies bool
}

// Applies is false only while replaying what an older worker did. Ask only where the answer matters, and never in a validator or a query.
func (c *Change) Applies(ctx workflow.Context) bool {
	if !c.applies {
		id := fmt.Sprintf("%s-at-%d", c.ID, workflow.GetInfo(ctx).GetCurrentHistoryLength())
		c.applies = workflow.GetVersion(ctx, id, workflow.DefaultVersion, 1) >= 1
	}
	return c.applies
}
