package cutover

import (
	"context"
	"math"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/guard"
	"github.com/vmferry/vmferry/activities/quota"
	"github.com/vmferry/vmferry/activities/slots"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

// closeRecord writes the outcome and lets go of the record, the target's name, and any slots and quota.
func closeRecord(ctx context.Context, run *execution.Run, in activities.CloseInput) (activities.Closed, error) {
	imp, err := run.Held(ctx)
	if imp == nil {
		return activities.Closed{}, err // an earlier try has closed it
	}
	if in.Confirm {
		if belied, err := guard.BeliesSuccess(ctx, imp); belied || err != nil {
			return activities.Closed{Belied: belied}, err
		}
	}
	return activities.Closed{}, end(ctx, imp, in)
}

func end(ctx context.Context, imp *execution.Import, in activities.CloseInput) error {
	if in.Outcome == api.PhaseSucceeded || in.Outcome == api.PhaseRolledBack {
		if err := guard.CatchUp(ctx, imp); err != nil {
			return err
		}
	}
	if err := imp.Records().Release(ctx, imp.Record); err != nil {
		return err
	}
	// If these fail, other imports take the slots and the quota back once the workflow has ended.
	_ = slots.Release(ctx, imp, math.MaxInt, schedule.Sample{})
	_ = quota.Release(ctx, imp)
	return imp.Update(ctx, func(rec *record.Record) {
		if in.Accepted != nil {
			rec.Log(record.Accepted, *in.Accepted)
		}
		rec.End(in.Outcome, in.Error)
	})
}
