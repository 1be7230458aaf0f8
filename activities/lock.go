package activities

import (
	"context"
	"errors"
	"fmt"
	"math"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

// abandoned reports whether a record's holder ended without closing it, as a terminated workflow does.
func (j *job) abandoned(ctx context.Context, holder *record.Holder) (bool, error) {
	if holder == nil || holder.Namespace != j.holder.Namespace {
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

// refuseHeld explains why a record cannot be taken.
func (j *job) refuseHeld(ctx context.Context, rec *record.Record) error {
	id := text.Shell(rec.ID)
	if abandoned, err := j.abandoned(ctx, rec.Holder); err != nil {
		return err
	} else if abandoned {
		return api.Errorf(api.CodeImportInProgress, "Import %s of this VM was terminated before it finished, and the source may be off. Run `vmferry recover %s` first.", id, id)
	}
	return api.Errorf(api.CodeImportInProgress, "Import %s is already working on this VM. Follow it with `vmferry status %s --watch`.", importer(rec), id)
}

// importer names a record's import, with its wave.
func importer(rec *record.Record) string {
	if rec.Wave == "" {
		return text.Shell(rec.ID)
	}
	return text.Shell(rec.ID) + " of wave " + text.Shell(rec.Wave)
}

// CloseInput is the argument of Close.
type CloseInput struct {
	Ref
	Outcome api.Phase  `json:"outcome"`
	Error   *api.Error `json:"error,omitempty"`
	// Accepted is set when someone kept a target that failed its verification.
	Accepted *api.Decision `json:"accepted,omitempty"`
}

// Close writes the outcome and lets go of the record, the target's name and any slots.
func (a *Activities) Close(ctx context.Context, in CloseInput) error {
	_, err := execute(ctx, a, in.Ref, func(j *job) (none struct{}, err error) {
		if j.rec, err = a.records().Get(ctx, in.Record); j.rec == nil || !j.rec.HeldBy(j.holder) {
			return none, err // an earlier try has closed it
		}
		if err := a.records().Release(ctx, j.rec); err != nil {
			return none, err
		}
		// If this fails, those who wait take the slots back once the workflow has ended.
		_ = j.releaseSlots(ctx, math.MaxInt, schedule.Sample{})
		return none, j.update(ctx, func(rec *record.Record) {
			if in.Accepted != nil {
				rec.Log(record.Accepted, *in.Accepted)
			}
			rec.Holder, rec.Outcome, rec.Error = nil, in.Outcome, in.Error
			rec.Log(record.Ended+string(in.Outcome), api.Decision{})
		})
	})
	return err
}
