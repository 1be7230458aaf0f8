package starter

import (
	"context"
	"errors"

	"github.com/vmferry/vmferry/api"
)

// Rollback goes back to the source of an import that has committed, whether it
// is still open, has closed, or is no longer known to Temporal.
func (c *Client) Rollback(ctx context.Context, ref api.ImportRef) (Run, error) {
	if ref.ID != "" {
		if found, err := c.find(ctx, ref.ID); err != nil {
			return Run{}, err
		} else if found != nil && open(found) {
			_, err := c.Decide(ctx, runOf(found), api.SignalRollback, api.Decision{By: ref.By, Ticket: ref.Ticket, Reason: ref.Reason})
			return runOf(found), err
		}
	}
	return c.reopen(ctx, api.WorkflowRollback, api.RecoverInput{ImportRef: ref})
}

// Recover finishes or undoes an import whose workflow was terminated.
func (c *Client) Recover(ctx context.Context, ref api.ImportRef) (Run, error) {
	return c.RecoverWith(ctx, api.RecoverInput{ImportRef: ref})
}

// RecoverWith is Recover for a caller that may name the copy to keep, as api.CodeChoiceNeeded asks.
func (c *Client) RecoverWith(ctx context.Context, in api.RecoverInput) (Run, error) {
	return c.reopen(ctx, api.WorkflowRecover, in)
}

func (c *Client) reopen(ctx context.Context, workflow string, in api.RecoverInput) (Run, error) {
	if failure := in.Validate(); failure != nil {
		return Run{}, failure
	}
	id, err := c.identify(ctx, &in.ImportRef)
	if err != nil {
		return Run{}, err
	}
	return c.start(ctx, api.SequelID(workflow, id), summary(workflow+" %s%s", id, ""), workflow, in)
}

// Retire quarantines or destroys the source of a successful import, and waits for that. It goes on if ctx ends first.
func (c *Client) Retire(ctx context.Context, in api.RetireInput) (result api.Retired, err error) {
	if failure := in.Validate(); failure != nil {
		return result, failure
	}
	id, err := c.identify(ctx, &in.ImportRef)
	if err != nil {
		return result, err
	}
	run, err := c.start(ctx, api.SequelID(api.WorkflowRetire, id), summary("Retire the source of %s%s", id, ""), api.WorkflowRetire, in)
	if refusal, running := errors.AsType[*api.Error](err); running {
		return result, api.Errorf(refusal.Code, "The source of %s is being retired already. Wait for that to end, and run this again.", id)
	}
	if err == nil {
		err = c.temporal.GetWorkflow(ctx, run.WorkflowID, run.RunID).Get(ctx, &result)
	}
	return result, explain(err)
}

// identify returns the id of the import that ref names, once a worker answers. It replaces a VM's name in ref with its id.
func (c *Client) identify(ctx context.Context, ref *api.ImportRef) (string, error) {
	if ref.ID != "" {
		return ref.ID, c.checkWorker(ctx)
	}
	vm, err := c.ResolveVM(ctx, api.VMRef{Source: ref.Source, VM: ref.VM})
	if err != nil {
		return "", err
	}
	ref.VM = vm.ID
	return api.ImportID(ref.Source, vm.ID), nil
}
