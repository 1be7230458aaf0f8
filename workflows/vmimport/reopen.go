package vmimport

import (
	"encoding/json"
	"strings"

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
	ref, failure := inbox.Read[api.ImportRef](input)
	return w.reopen(ctx, reopening{RecoverInput: api.RecoverInput{ImportRef: ref}, invalid: failure, rollback: true})
}

// Recover finishes a terminated import that had committed, and undoes one that had not.
// afterReset is set only when a workflow that was reset continues as this one, and so keeps its id and its hold on the record.
func (w Workflows) Recover(ctx workflow.Context, input json.RawMessage, afterReset bool) (api.ImportStatus, error) {
	in, failure := inbox.Read[api.RecoverInput](input)
	return w.reopen(ctx, reopening{RecoverInput: in, invalid: failure, afterReset: afterReset})
}

// reopening is what a Rollback or a Recover is asked to do.
type reopening struct {
	api.RecoverInput
	// invalid is what is wrong with the input, if anything.
	invalid              *api.Error
	rollback, afterReset bool
}

// cause is why an import that had not committed is undone.
func (r reopening) cause() *api.Error {
	if r.afterReset {
		return api.Errorf(api.CodeWorkflowReset, "The workflow was reset, so its history no longer says what has been done, and the import cannot go on. Import again.")
	}
	return api.Errorf(api.CodeTerminated, "The import was terminated before its commit, and has been undone.")
}

// result completes a Rollback or a Recover that has done its job. After a reset this is the import's own workflow, and closes as that would.
func (r reopening) result(tracker *status.Tracker) (api.ImportStatus, error) {
	if r.afterReset {
		return tracker.Result()
	}
	return tracker.ImportStatus, nil
}

// reopen works from the record, and from what is there. It cannot be canceled, since stopping halfway would be an outage.
func (w Workflows) reopen(root workflow.Context, asked reopening) (api.ImportStatus, error) {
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
	decisions.InDoubt = !asked.rollback
	record := lock.New(ctx, tracker, decisions)
	err = decisions.Listen(ctx)
	if err != nil {
		return api.ImportStatus{}, err
	}

	found, failure := takeOver(ctx, tracker, record, asked)
	decisions.InDoubt = false
	if failure != nil {
		record.Close(ctx, api.PhaseFailed, failure, "Neither copy was touched.")
		return tracker.Result()
	}
	if found.Closed {
		record.Close(ctx, found.Status.Phase, nil, strings.TrimSpace("The import had already ended "+string(found.Status.Phase)+". Nothing was changed on either copy. "+found.Now))
		return asked.result(tracker)
	}

	// The import's wave may have ended long ago. If not, it must hold back the apps that need this one.
	report := membership.Report{Reopened: true}
	reportFailures(tracker, record, report)
	if tracker.Wave != "" && found.GoingBack {
		tracker.Enter(ctx, api.PhaseRestoring)
		report.Send(ctx, tracker.ImportStatus)
	}
	conclude(ctx, tracker, decisions, record, found, asked.cause())
	if tracker.Wave != "" {
		_ = report.Send(ctx, tracker.ImportStatus).Get(ctx, nil)
	}
	return asked.result(tracker)
}

func takeOver(ctx workflow.Context, tracker *status.Tracker, record *lock.Record, asked reopening) (found activities.Reopened, failure *api.Error) {
	if asked.invalid != nil {
		return found, asked.invalid
	}
	ref := asked.ImportRef
	record.Ref.Record, failure = lock.Find.Run(ctx, tracker, ref)
	if failure != nil && failure.Code == api.CodeImportNotFound && asked.afterReset {
		return found, asked.cause()
	}
	if failure != nil {
		return found, failure
	}
	who := api.Decision{By: ref.By, Ticket: ref.Ticket, Reason: ref.Reason}
	found, failure = stepReopen.Run(ctx, tracker, activities.ReopenInput{Ref: record.Ref, Rollback: asked.rollback, Who: who, Keep: asked.Keep, AfterReset: asked.afterReset})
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
func conclude(ctx workflow.Context, tracker *status.Tracker, decisions *control.Control, record *lock.Record, found activities.Reopened, cause *api.Error) {
	itsApp := &app{tracker: tracker, ref: &record.Ref, membership: found.App}
	itsHooks := hooks{tracker: tracker, ref: record.Ref, own: found.Input.Hooks, app: itsApp, try: func() int { return 0 }}
	back := &wayBack{tracker: tracker, control: decisions, record: record, app: itsApp, hooks: itsHooks, root: ctx}
	if !found.GoingBack {
		itsApp.watch(ctx, decisions)
	}
	if found.Committed && found.GoingBack {
		back.rollBack(ctx, nil)
		return
	}
	if !found.Committed {
		undone := back.undo(ctx, cause)
		if undone {
			return
		}
	}
	newFinisher(back, found.Input).finish(ctx)
}
