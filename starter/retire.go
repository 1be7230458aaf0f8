package starter

import (
	"context"
	"errors"

	"github.com/vmferry/vmferry/api"
)

// Retire quarantines or destroys the source of a successful import, and waits for that. It goes on if ctx ends first.
func (c *Client) Retire(ctx context.Context, in api.RetireInput) (result api.Retired, err error) {
	if failure := in.Validate(); failure != nil {
		return result, failure
	}
	id := in.ID
	if id == "" {
		vm, err := c.ResolveVM(ctx, api.VMRef{Source: in.Source, VM: in.VM})
		if err != nil {
			return result, err
		}
		id, in.VM = api.ImportID(in.Source, vm.ID), vm.ID
	} else if err := c.checkWorker(ctx); err != nil {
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
