package vmimport

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/stage"
	"github.com/vmferry/vmferry/workflows/control"
	"github.com/vmferry/vmferry/workflows/inbox"
	"github.com/vmferry/vmferry/workflows/lock"
	"github.com/vmferry/vmferry/workflows/membership"
	"github.com/vmferry/vmferry/workflows/status"
	"github.com/vmferry/vmferry/workflows/step"
)

var stepReopen = step.New(activities.Reopen, step.Quick, api.CodeStepFailed, "Take over the record", "the record, and vCenter")

// Rollback goes back to the source of an import that has closed.
func (w Workflows) Rollback(ctx workflow.Context, input json.RawMessage) (api.ImportStatus, error) {
	return w.reopen(ctx, input, true)
}

// Recover finishes a terminated import that had committed, and undoes one that had not.
func (w Workflows) Recover(ctx workflow.Context, input json.RawMessage) (api.ImportStatus, error) {
	return w.reopen(ctx, input, false)
}

// reopen works from the record alone. It cannot be canceled, since stopping halfway would be an outage.
// It completes whenever it has done its job, with the import's outcome as its result.
func (w Workflows) reopen(root workflow.Context, input json.RawMessage, rollback bool) (api.ImportStatus, error) {
	ctx, _ := workflow.NewDisconnectedContext(root)
	recorded, err := w.Record(ctx)
	if err != nil {
		return api.ImportStatus{}, err
	}
	tracker, err := status.New(ctx, w.Timing, recorded.Searchable)
	if err != nil {
		return api.ImportStatus{}, err
	}
	decisions := control.New(tracker, stage.GoingBack)
	decisions.InDoubt = !rollback
	record := lock.New(ctx, tracker, decisions)
	err = decisions.Listen(ctx)
	if err != nil {
		return api.ImportStatus{}, err
	}

	found, failure := takeOver(ctx, tracker, record, input, rollback)
	decisions.InDoubt = false
	if failure != nil {
		record.Close(ctx, api.PhaseFailed, failure, "Neither copy was touched.")
		return tracker.Result()
	}
	if found.Closed {
		record.Close(ctx, found.Status.Phase, nil, "The import had already ended "+string(found.Status.Phase)+". Nothing was changed.")
		return tracker.ImportStatus, nil
	}

	// The import's wave may have ended long ago. If not, it must hold back the apps that need this one.
	report := membership.Report{Reopened: true}
	reportFailures(tracker, record, report)
	if tracker.Wave != "" && found.GoingBack {
		tracker.Enter(ctx, api.PhaseRestoring)
		report.Send(ctx, tracker.ImportStatus)
	}
	conclude(ctx, tracker, decisions, record, found)
	if tracker.Wave != "" {
		_ = report.Send(ctx, tracker.ImportStatus).Get(ctx, nil)
	}
	return tracker.ImportStatus, nil
}

func takeOver(ctx workflow.Context, tracker *status.Tracker, record *lock.Record, input json.RawMessage, rollback bool) (found activities.Reopened, failure *api.Error) {
	ref, failure := inbox.Read[api.ImportRef](input)
	if failure != nil {
		return found, failure
	}
	record.Ref.Record, failure = lock.Find.Run(ctx, tracker, ref)
	if failure != nil {
		return found, failure
	}
	who := api.Decision{By: ref.By, Ticket: ref.Ticket, Reason: ref.Reason}
	found, failure = stepReopen.Run(ctx, tracker, activities.ReopenInput{Ref: record.Ref, Rollback: rollback, Who: who})
	if failure != nil {
		return found, failure
	}
	record.Held = !found.Closed
	tracker.Learn(found.Status)
	tracker.UseInput(found.Input)
	tracker.ID, tracker.Approval, tracker.Wave, tracker.App = found.Status.ID, found.Status.Approval, found.Status.Wave, found.Status.App
	return found, nil
}

// conclude takes a reopened import to the end that its record calls for.
func conclude(ctx workflow.Context, tracker *status.Tracker, decisions *control.Control, record *lock.Record, found activities.Reopened) {
	itsApp := &app{tracker: tracker, ref: &record.Ref, membership: found.App}
	itsHooks := hooks{tracker: tracker, ref: record.Ref, own: found.Input.Hooks, app: itsApp, try: func() int { return 0 }}
	back := &wayBack{tracker: tracker, control: decisions, record: record, app: itsApp, hooks: itsHooks}
	if !found.GoingBack {
		itsApp.watch(ctx, decisions)
	}
	if found.Committed && found.GoingBack {
		back.rollBack(ctx, nil)
		return
	}
	if !found.Committed {
		undone := back.undo(ctx, api.Errorf(api.CodeTerminated, "The import was terminated before its commit, and has been undone."))
		if undone {
			return
		}
	}
	newFinisher(back, found.Input).finish(ctx)
}
