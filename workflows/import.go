package workflows

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

// importVM is the ImportVM workflow. resume is set only when it continues as new, and member only by a wave.
func (w definitions) importVM(root workflow.Context, input json.RawMessage, resume *state, member *member) (api.ImportStatus, error) {
	// A cancel, ours or Temporal's, ends the steps on forward. Undoing runs on ctx, which nothing ends.
	ctx, _ := workflow.NewDisconnectedContext(root)
	r, err := w.newRun(ctx)
	if err != nil {
		return api.ImportStatus{}, err
	}
	var forward workflow.Context
	forward, r.interrupt = workflow.WithCancel(root)
	var failure *api.Error
	if resume != nil && workflow.GetInfo(ctx).ContinuedExecutionRunID != "" {
		r.state, r.held = *resume, true
	} else {
		r.join(ctx, member)
		failure = r.readInput(ctx, input)
	}
	if err := r.listen(ctx); err != nil {
		return api.ImportStatus{}, err
	}

	if failure == nil && !r.held {
		failure = r.preflight(forward)
	}
	if failure == nil && r.Status.AlreadyImported {
		r.end(ctx, api.PhaseSucceeded, nil, r.Status.Message)
		return r.result()
	}
	if failure == nil {
		r.watchApp(ctx)
		failure = r.transfer(forward)
	}
	if failure == errHistoryFull {
		return r.Status, workflow.NewContinueAsNewError(ctx, api.WorkflowImportVM, input, r.state)
	}
	if failure == nil {
		failure = r.handOff(forward)
	}
	if failure == nil {
		failure = r.commit(ctx, forward)
	}
	if failure == nil || !r.undo(ctx, failure) {
		r.finish(ctx)
	}
	return r.result()
}

func (r *run) readInput(ctx workflow.Context, input json.RawMessage) *api.Error {
	if failure := read(input, &r.Input); failure != nil {
		r.Input = api.ImportInput{}
		return failure
	}
	in := r.Input
	r.Status.Source, r.Status.Target = api.Source{Name: in.VM, VCenter: in.Source}, api.Target{Namespace: in.Namespace, Name: in.Name}
	r.index(ctx)
	if r.Member != nil {
		return nil
	}
	var failure *api.Error
	r.Status.Approval, failure = standingApproval(ctx, in.Cutover, "the import")
	return failure
}

func (r *run) preflight(ctx workflow.Context) *api.Error {
	var vm activities.Resolved
	if r.Member != nil {
		vm = r.Member.VM
	} else if failure := r.do(ctx, stepResolve, api.VMRef{Source: r.Input.Source, VM: r.Input.VM}, &vm); failure != nil {
		return failure
	}
	// Knowing the record's name arms the undo, before the step that takes it.
	r.Ref.Record, r.Status.Source = vm.Record, vm.Source
	var checked activities.Checked
	if failure := r.do(ctx, stepPreflight, activities.PreflightInput{Ref: r.Ref, Input: r.Input, VM: vm, Wave: r.Status.Wave, App: r.App}, &checked); failure != nil {
		return failure
	}
	r.learn(checked.Status)
	r.Running, r.held = checked.Running, !checked.Status.AlreadyImported
	if checked.Status.AlreadyImported {
		r.Status.AlreadyImported, r.Status.Message, r.Status.Approval = true, checked.Status.Message, checked.Status.Approval
	}
	return nil
}

func (r *run) handOff(ctx workflow.Context) *api.Error {
	r.enter(ctx, api.PhaseHandingOff)
	// The wave can then give the host to the next VM. A warm import has spent its reports, and its final copy was short.
	if r.Member != nil && !r.Input.Warm {
		r.tell(ctx, report{})
	}
	if failure := r.do(ctx, stepHandOff, r.attemptRef(), nil); failure != nil {
		return failure
	}
	return r.do(ctx, stepInstance, r.Ref, nil)
}

// commit is the last moment at which a cancel counts.
func (r *run) commit(ctx, forward workflow.Context) *api.Error {
	if failure := r.meet(forward, activities.AllHandedOff); failure != nil {
		return failure
	}
	if r.receive(ctx); forward.Err() != nil {
		return canceled()
	}
	r.stage = committed
	r.enter(ctx, api.PhaseStarting)
	return r.do(ctx, stepCommit, r.Ref, nil)
}

func (r *run) attemptRef() activities.AttemptRef {
	return activities.AttemptRef{Ref: r.Ref, Attempt: r.Attempt}
}
