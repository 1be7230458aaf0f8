package workflows

import (
	"encoding/json"
	"errors"
	"slices"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

var (
	stepBeginAppRollback = step{do.BeginAppRollback, "Confirm every source and begin the rollback", "", converging, api.CodeSourceUnreachable}
	stepAppRollback      = step{do.WaitForAppRollback, "Wait for the app's VMs to go back", "", relentless, api.CodeRestoreFailed}
)

// rollbackApp is the RollbackApp workflow. The members that are still open turn back by themselves, and
// each of the others gets a Rollback. They keep their order through the app's record.
func (w definitions) rollbackApp(root workflow.Context, input json.RawMessage) (api.WaveStatus, error) {
	ctx, _ := workflow.NewDisconnectedContext(root)
	status := api.WaveStatus{ID: workflow.GetInfo(ctx).WorkflowExecution.ID, Phase: api.PhasePreflight, WaitingFor: "vCenter to confirm the sources", Imports: []api.ImportStatus{}}
	if err := workflow.SetQueryHandler(ctx, api.QueryStatus, func() (api.WaveStatus, error) { return status, nil }); err != nil {
		return status, err
	}
	var in activities.AppRollbackInput
	failure := read(input, &in.AppRef)
	for failure == nil {
		var record string
		if failure = execute(ctx, w.Timing, stepBeginAppRollback, in, &record); record == "" {
			break
		}
		status.Phase, status.WaitingFor, in.Done = api.PhaseRestoring, "the app's VMs to go back", append(in.Done, record)
		failure = w.takeAppBack(ctx, in.AppRef, record, &status)
	}
	if status.WaitingFor, status.Totals = "", api.TotalsOf(status.Imports); failure != nil {
		status.Phase, status.Error = api.PhaseFailed, failure
		return status, temporal.NewNonRetryableApplicationError(failure.Message, string(failure.Code), nil, status)
	}
	status.Phase, status.Message = api.PhaseRolledBack, "The app's sources are as they were found. Its targets are halted, and keep what was written since the cutover."
	return status, nil
}

func (w definitions) takeAppBack(ctx workflow.Context, ref api.AppRef, record string, status *api.WaveStatus) *api.Error {
	in, earlier := activities.AppProgressInput{Record: record}, status.Imports
	var children []workflow.Future
	failed := func(child workflow.Future) bool { return child.IsReady() && sequelFailure(ctx, child) != nil }
	for {
		waiting := begin(ctx, w.Timing, stepAppRollback, in)
		selector := workflow.NewSelector(ctx).AddFuture(waiting, func(workflow.Future) {})
		for _, child := range children {
			selector.AddFuture(child, func(workflow.Future) {})
		}
		for !waiting.IsReady() {
			selector.Select(ctx)
			if at := slices.IndexFunc(children, failed); at >= 0 {
				failure := sequelFailure(ctx, children[at])
				return api.Errorf(failure.Code, "The rollback of %s failed, and the app's other sources stay off until it has gone back. Fix this and roll the app back again: %s", in.Started[at], failure.Message)
			}
		}
		var progress activities.AppProgress
		if failure := stepAppRollback.failure(waiting.Get(ctx, &progress)); failure != nil {
			return failure
		}
		status.Imports = slices.Concat(earlier, progress.Imports)
		if status.Totals = api.TotalsOf(status.Imports); len(progress.Due) == 0 {
			return nil
		}
		for _, due := range progress.Due {
			in.Started = append(in.Started, due.ID)
			children = append(children, startSequel(ctx, api.WorkflowRollback, api.SequelID(api.WorkflowRollback, due.ID), api.ImportRef{ID: due.ID, By: ref.By, Ticket: ref.Ticket, Reason: ref.Reason}))
		}
	}
}

// startSequel starts a rollback, which nothing that happens to its parent may cut short.
func startSequel(ctx workflow.Context, name, id string, input any) workflow.Future {
	return workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: id, ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON,
	}), name, input)
}

// sequelFailure is nil for a rollback that was under way already.
func sequelFailure(ctx workflow.Context, sequel workflow.Future) *api.Error {
	err := sequel.Get(ctx, nil)
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return &api.Error{Code: api.Code(failed.Type()), Message: failed.Message()}
	}
	if err == nil || temporal.IsWorkflowExecutionAlreadyStartedError(err) {
		return nil
	}
	return api.Errorf(api.CodeTerminated, "Its workflow was terminated.")
}
