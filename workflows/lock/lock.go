// Package lock is a workflow's hold on a VM's record, which keeps every other workflow off that VM until it is closed.
package lock

import (
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/stage"
	"github.com/vmferry/vmferry/workflows/control"
	"github.com/vmferry/vmferry/workflows/status"
	"github.com/vmferry/vmferry/workflows/step"
)

var (
	// Find returns the name of the record of an import that has ended.
	Find = step.New(activities.FindRecord, step.Quick, api.CodeStepFailed, "Find the record", "the record")

	stepTurnBack = step.New(activities.TurnBack, step.Quick, api.CodeRestoreFailed, "Turn back", "the record to be marked")
	stepClose    = step.New(activities.Close, step.Quick, api.CodeCleanupFailed, "Close the record", "the record to be closed")
)

// Record is the record that a workflow holds, or is about to take.
type Record struct {
	// Ref is the argument of most steps. Set Ref.Record before the step that takes the record, which may succeed and seem to fail.
	Ref activities.Ref
	// Held is true once the record is known to be this workflow's.
	Held bool

	tracker *status.Tracker
	control *control.Control
}

// New returns a Record that is not held yet.
func New(ctx workflow.Context, tracker *status.Tracker, c *control.Control) *Record {
	return &Record{Ref: activities.Ref{Run: workflow.GetInfo(ctx).FirstRunID}, tracker: tracker, control: c}
}

// TurnBack marks the record, so that no step goes forward any more. The result says if the commit had landed first.
// cause is shown meanwhile, and situation tells the operator which copy runs.
func (r *Record) TurnBack(ctx workflow.Context, in activities.GoBackInput, cause *api.Error, situation string) (found activities.WentBack) {
	r.control.Stage, r.control.InDoubt = stage.GoingBack, r.control.Stage == stage.Committing
	defer func() { r.control.InDoubt = false }()
	switch {
	case r.Held:
		r.tracker.Error = cause
		r.tracker.Enter(ctx, api.PhaseRestoring)
		found = status.Insist(ctx, r.tracker, stepTurnBack, in, situation)
	case r.Ref.Record != "":
		// A preflight that failed may have taken the record. At worst that is left for recover.
		found, _ = stepTurnBack.With(step.Brief).Run(ctx, r.tracker, in)
		r.Held = found.Held
	}
	return found
}

// Close ends the import: it puts the outcome into the record, if that is held, and into the status. situation says which copy runs.
func (r *Record) Close(ctx workflow.Context, outcome api.Phase, cause *api.Error, situation string) {
	r.close(ctx, activities.CloseInput{Outcome: outcome}, cause, situation)
}

// Succeed is Close for a target that is kept. With confirm it returns false, and ends nothing, if a last look at the two copies belies the success.
func (r *Record) Succeed(ctx workflow.Context, situation string, confirm bool) (closed bool) {
	return r.close(ctx, activities.CloseInput{Outcome: api.PhaseSucceeded, Confirm: confirm}, nil, situation)
}

func (r *Record) close(ctx workflow.Context, in activities.CloseInput, cause *api.Error, situation string) (closed bool) {
	r.control.Stage, r.tracker.Error = stage.Closing, nil
	if cause != nil {
		r.tracker.Error = &api.Error{Code: cause.Code, Message: cause.Message + " " + situation}
	} else {
		r.tracker.Message = situation
	}
	if r.Held {
		in.Ref, in.Error, in.Accepted = r.Ref, r.tracker.Error, r.control.Accept
		result := status.Insist(ctx, r.tracker, stepClose, in, situation)
		if result.Belied {
			r.tracker.Message = ""
			return false
		}
	}
	r.control.Receive(ctx)
	r.tracker.WaitingFor = ""
	r.tracker.Enter(ctx, in.Outcome)
	r.tracker.AnnounceEnd(ctx, r.Held)
	return true
}
