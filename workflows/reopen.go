package workflows

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

// rollback is the Rollback workflow: back to the source of an import that has closed.
func (w definitions) rollback(ctx workflow.Context, input json.RawMessage) (api.ImportStatus, error) {
	return w.reopen(ctx, input, true)
}

// recover is the Recover workflow: it finishes a terminated import that had committed, and undoes one that had not.
func (w definitions) recover(ctx workflow.Context, input json.RawMessage) (api.ImportStatus, error) {
	return w.reopen(ctx, input, false)
}

// reopen works from the record alone. It cannot be canceled, since stopping halfway would be an outage.
// It completes whenever it has done its job, with the import's outcome as its result.
func (w definitions) reopen(root workflow.Context, input json.RawMessage, rollback bool) (api.ImportStatus, error) {
	ctx, _ := workflow.NewDisconnectedContext(root)
	r, err := w.newRun(ctx)
	if err != nil {
		return api.ImportStatus{}, err
	}
	r.stage = goingBack
	if err := r.listen(ctx); err != nil {
		return api.ImportStatus{}, err
	}
	found, failure := r.takeOver(ctx, input, rollback)
	if r.held && r.Status.Wave != "" {
		// The wave may have ended long ago. If not, it must hold back the apps that need this one.
		if found.GoingBack {
			r.enter(ctx, api.PhaseRestoring)
			r.tell(ctx, report{})
		}
		defer func() { _ = r.tell(ctx, report{}).Get(ctx, nil) }()
	}
	if !found.GoingBack {
		r.watchApp(ctx)
	}
	switch {
	case failure != nil:
		r.end(ctx, api.PhaseFailed, failure, "Neither copy was touched.")
		return r.result()
	case found.Closed:
		r.end(ctx, found.Status.Phase, nil, "The import had already ended "+string(found.Status.Phase)+". Nothing was changed.")
	case found.Committed && found.GoingBack:
		r.rollBack(ctx, nil)
	case found.Committed || !r.undo(ctx, api.Errorf(api.CodeTerminated, "The import was terminated before its commit, and has been undone.")):
		r.finish(ctx)
	}
	return r.Status, nil
}

func (r *run) takeOver(ctx workflow.Context, input json.RawMessage, rollback bool) (found activities.Reopened, failure *api.Error) {
	var ref api.ImportRef
	if failure = read(input, &ref); failure != nil {
		return found, failure
	}
	if failure = r.do(ctx, stepFindRecord, ref, &r.Ref.Record); failure != nil {
		return found, failure
	}
	who := api.Decision{By: ref.By, Ticket: ref.Ticket, Reason: ref.Reason}
	if failure = r.do(ctx, stepReopen, activities.ReopenInput{Ref: r.Ref, Rollback: rollback, Who: who}, &found); failure != nil {
		return found, failure
	}
	r.learn(found.Status)
	r.Status.ID, r.Status.Approval, r.Input, r.held = found.Status.ID, found.Status.Approval, found.Input, !found.Closed
	r.Status.Wave, r.Status.App, r.App = found.Status.Wave, found.Status.App, found.App
	return found, nil
}
