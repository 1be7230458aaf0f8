// Package holds asks the workflows, just before a source is stopped, whether someone has held that back.
//
// A step may run long after it was scheduled, and a decision may have been queued meanwhile. The worker that starts then gets
// both at once. Temporal answers a query only after the workflow has taken every signal that came before it, so asking settles the order.
package holds

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
)

// Any reports whether the import, its wave or one of the other imports holds its shutdown back.
func Any(ctx context.Context, imp *execution.Import, others ...string) (bool, error) {
	ask := imp.AskHeldBack
	if ask == nil {
		ask = query
	}
	for _, id := range append([]string{imp.Record.Wave, imp.Holder.WorkflowID}, others...) {
		if id == "" {
			continue
		}
		held, err := ask(ctx, id, imp.Holder.WorkflowID)
		if held || err != nil {
			return held, err
		}
	}
	return false, nil
}

func query(ctx context.Context, workflowID, importID string) (held bool, err error) {
	answer, err := activity.GetClient(ctx).QueryWorkflow(ctx, workflowID, "", activities.QueryHeldBack, importID)
	if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
		return false, nil
	}
	if err == nil {
		err = answer.Get(&held)
	}
	if err != nil {
		return false, fmt.Errorf("ask %s whether the shutdown is held back: %w", workflowID, err)
	}
	return held, nil
}
