package starter

import (
	"context"
	"fmt"
	"math"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/vmferry/vmferry/api"
)

// ListImports returns the ids of the imports that Temporal knows, open ones first and
// then the latest, up to limit.
func (c *Client) ListImports(ctx context.Context, limit int) ([]string, error) {
	return c.list(ctx, fmt.Sprintf("WorkflowType IN (%q, %q)", api.WorkflowImportVM, api.WorkflowUpload), limit)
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

// ListWaves is ListImports for waves.
func (c *Client) ListWaves(ctx context.Context, limit int) ([]string, error) {
	return c.list(ctx, fmt.Sprintf("WorkflowType = %q", api.WorkflowWave), limit)
}

func (c *Client) list(ctx context.Context, filter string, limit int) ([]string, error) {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: filter}
	var ids []string
	seen := map[string]bool{}
	for {
		page, err := c.temporal.ListWorkflow(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("list workflows: %w", err)
		}
		for _, execution := range page.GetExecutions() {
			if id := execution.GetExecution().GetWorkflowId(); !seen[id] && len(ids) < limit {
				ids, seen[id] = append(ids, id), true
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 || len(ids) >= limit {
			return ids, nil
		}
	}
}
