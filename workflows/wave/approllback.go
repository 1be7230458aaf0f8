package wave

import (
	"encoding/json"
	"errors"
	"slices"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/workflows/inbox"
	"github.com/vmferry/vmferry/workflows/step"
)

var (
	stepBeginAppRollback = step.New(activities.BeginAppRollback, step.Converging, api.CodeSourceUnreachable, "Confirm every source and begin the rollback", "")
	stepAppRollback      = step.New(activities.WaitForAppRollback, step.Relentless, api.CodeRestoreFailed, "Wait for the app's VMs to go back", "")
)

// RollbackApp takes an app of a wave back to its sources. The members that are still open turn back by themselves, and
// each of the others gets a Rollback. They keep their order through the app's record.
func (w Workflows) RollbackApp(root workflow.Context, input json.RawMessage) (api.WaveStatus, error) {
	ctx, _ := workflow.NewDisconnectedContext(root)
	result := api.WaveStatus{ID: workflow.GetInfo(ctx).WorkflowExecution.ID, Phase: api.PhasePreflight, WaitingFor: "vCenter to confirm the sources", Imports: []api.ImportStatus{}}
	err := workflow.SetQueryHandler(ctx, api.QueryStatus, func() (api.WaveStatus, error) { return result, nil })
	if err != nil {
		return result, err
	}
	err = new(inbox.Inbox).Open(ctx, nil, noticeBoard{&result}, nil)
	if err != nil {
		return result, err
	}
	ref, failure := inbox.Read[api.AppRef](input)
	in, runner := activities.AppRollbackInput{AppRef: ref}, step.Silent(w.Timing)
	for failure == nil {
		var record string
		record, failure = stepBeginAppRollback.Run(ctx, runner, in)
		if record == "" {
			break
		}
		result.Phase, result.WaitingFor, in.Done = api.PhaseRestoring, "the app's VMs to go back", append(in.Done, record)
		failure = takeAppBack(ctx, runner, ref, record, &result)
	}
	result.WaitingFor, result.Totals = "", api.TotalsOf(result.Imports)
	if failure != nil {
		result.Phase, result.Error = api.PhaseFailed, failure
		return result, step.AsError(failure, result)
	}
	result.Phase, result.Message = api.PhaseRolledBack, "The app's sources are as they were found. Its targets are halted, and keep what was written since the cutover."
	return result, nil
}

func takeAppBack(ctx workflow.Context, runner step.Runner, ref api.AppRef, record string, result *api.WaveStatus) *api.Error {
	in, earlier := activities.AppProgressInput{Record: record}, result.Imports
	var children []workflow.Future
	failed := func(child workflow.Future) bool { return child.IsReady() && rollbackFailure(ctx, child) != nil }
	for {
		waiting := stepAppRollback.Start(ctx, runner, in)
		selector := workflow.NewSelector(ctx).AddFuture(waiting.Untyped, func(workflow.Future) {})
		for _, child := range children {
			selector.AddFuture(child, func(workflow.Future) {})
		}
		for !waiting.IsReady() {
			selector.Select(ctx)
			if at := slices.IndexFunc(children, failed); at >= 0 {
				failure := rollbackFailure(ctx, children[at])
				return api.Errorf(failure.Code, "The rollback of %s failed, and the app's other sources stay off until it has gone back. Fix this and roll the app back again: %s", in.Started[at], failure.Message)
			}
		}
		progress, failure := waiting.Get(ctx)
		if failure != nil {
			return failure
		}
		result.Imports = slices.Concat(earlier, progress.Imports)
		result.Totals = api.TotalsOf(result.Imports)
		if len(progress.Due) == 0 {
			return nil
		}
		for _, due := range progress.Due {
			in.Started = append(in.Started, due.ID)
			children = append(children, startRollback(ctx, api.WorkflowRollback, api.SequelID(api.WorkflowRollback, due.ID), api.ImportRef{ID: due.ID, By: ref.By, Ticket: ref.Ticket, Reason: ref.Reason}))
		}
	}
}

// startRollback starts a rollback, which nothing that happens to its parent may cut short.
func startRollback(ctx workflow.Context, name, id string, input any) workflow.Future {
	return workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: id, ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON,
	}), name, input)
}

// rollbackFailure is nil for a rollback that was under way already.
func rollbackFailure(ctx workflow.Context, rollback workflow.Future) *api.Error {
	err := rollback.Get(ctx, nil)
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return &api.Error{Code: api.Code(failed.Type()), Message: failed.Message()}
	}
	if err == nil || temporal.IsWorkflowExecutionAlreadyStartedError(err) {
		return nil
	}
	return api.Errorf(api.CodeTerminated, "Its workflow was terminated.")
}
