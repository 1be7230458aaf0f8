package execution

import (
	"context"
	"errors"
	"fmt"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/view/text"
)

// Abandoned reports whether a record's holder ended without closing it, as a terminated workflow does.
func (r *Run) Abandoned(ctx context.Context, holder *record.Holder) (bool, error) {
	if holder == nil || holder.Namespace != r.Holder.Namespace {
		return false, nil
	}
	described, err := activity.GetClient(ctx).DescribeWorkflow(ctx, holder.WorkflowID, "")
	if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
		return true, nil
	}
	if err != nil {
		return false, fmt.Errorf("look up workflow %s: %w", holder.WorkflowID, err)
	}
	info := described.RawResponse.GetWorkflowExecutionInfo()
	return info.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING || info.GetFirstRunId() != holder.FirstRunID, nil
}

// RefuseHeld explains why a record cannot be taken.
func (r *Run) RefuseHeld(ctx context.Context, rec *record.Record) error {
	id := text.Shell(rec.ID)
	if abandoned, err := r.Abandoned(ctx, rec.Holder); err != nil {
		return err
	} else if abandoned {
		return api.Errorf(api.CodeImportInProgress, "Import %s of this VM was terminated before it finished, and the source may be off. Run `vmferry recover %s` first.", id, id)
	}
	return api.Errorf(api.CodeImportInProgress, "Import %s is already working on this VM. Follow it with `vmferry status %s --watch`.", Describe(rec), id)
}

// BeingRetired reports whether a workflow that still runs has the record's lock for a retirement.
func (r *Run) BeingRetired(ctx context.Context, rec *record.Record) (bool, error) {
	abandoned, err := r.Abandoned(ctx, rec.Retiring)
	return rec.Retiring != nil && !abandoned, err
}

// Describe names a record's import, with its wave.
func Describe(rec *record.Record) string {
	if rec.Wave == "" {
		return text.Shell(rec.ID)
	}
	return text.Shell(rec.ID) + " of wave " + text.Shell(rec.Wave)
}
