package starter

import (
	"context"
	"fmt"
	"math"

	"github.com/vmferry/vmferry/api"
)

// IsOpen reports whether a run, or a continuation of it, is still open.
func (c *Client) IsOpen(ctx context.Context, run Run) (bool, error) {
	d, err := c.describe(ctx, run.WorkflowID, "")
	return d != nil && open(d) && runOf(d).RunID == run.RunID, err
}

// ListOpenImports returns the imports and uploads that are running. One that has just started may be missing.
func (c *Client) ListOpenImports(ctx context.Context) (runs []Run, err error) {
	ids, err := c.list(ctx, fmt.Sprintf("WorkflowType IN (%q, %q) AND ExecutionStatus = 'Running'", api.WorkflowImportVM, api.WorkflowUpload), math.MaxInt)
	for _, id := range ids {
		d, err := c.describe(ctx, id, "")
		if err != nil {
			return nil, err
		}
		if d != nil && open(d) {
			runs = append(runs, runOf(d))
		}
	}
	return runs, err
}
