package starter

import (
	"context"

	"github.com/vmferry/vmferry/api"
)

// Release lets later waves take a VM that is held, with the rest of its app. ref.ID may also be a wave's or a schedule's.
func (c *Client) Release(ctx context.Context, ref api.ImportRef) (result api.Released, err error) {
	if failure := ref.Validate(); failure != nil {
		return result, failure
	}
	id, err := c.identify(ctx, &ref)
	if err != nil {
		return result, err
	}
	run, err := c.start(ctx, api.SequelID(api.WorkflowRelease, id), summary("Release %s%s", id, ""), api.WorkflowRelease, ref)
	if err == nil {
		err = c.temporal.GetWorkflow(ctx, run.WorkflowID, run.RunID).Get(ctx, &result)
	}
	return result, explain(err)
}
