// Package visibility asks Temporal what it sees of vmferry: who polls, and which imports are open.
package visibility

import (
	"context"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

// pollerLife is longer than a poll, which lasts a minute. Temporal goes on listing a dead poller for five.
const pollerLife = 90 * time.Second

// Queue is one of the task queues that imports need polled.
type Queue struct {
	// Type is "workflow" or "activity".
	Name, Type string
	// Workers counts those that have polled it lately.
	Workers int
}

// Queues describes every task queue.
func Queues(ctx context.Context, temporal client.Client) ([]Queue, error) {
	queues := []Queue{{Name: api.TaskQueue, Type: "workflow"}, {Name: api.TaskQueue, Type: "activity"}, {Name: activities.WaitQueue, Type: "activity"}}
	for i, queue := range queues {
		kind := enumspb.TASK_QUEUE_TYPE_ACTIVITY
		if queue.Type == "workflow" {
			kind = enumspb.TASK_QUEUE_TYPE_WORKFLOW
		}
		described, err := temporal.DescribeTaskQueue(ctx, queue.Name, kind)
		if err != nil {
			return nil, fmt.Errorf("describe task queue %s: %w", queue.Name, err)
		}
		for _, poller := range described.GetPollers() {
			if time.Since(poller.GetLastAccessTime().AsTime()) < pollerLife {
				queues[i].Workers++
			}
		}
	}
	return queues, nil
}

// Unindexed stands for the phase of an import that publishes none, because the worker that began it had no search attributes.
const Unindexed api.Phase = "Unknown"

// CountOpen counts the open imports, uploads, rollbacks and recoveries in a phase. It needs the search attributes.
func CountOpen(ctx context.Context, temporal client.Client, phase api.Phase) (int64, error) {
	query := fmt.Sprintf(`WorkflowType IN (%q, %q, %q, %q) AND %s = %q`,
		api.WorkflowImportVM, api.WorkflowUpload, api.WorkflowRollback, api.WorkflowRecover, api.AttributePhase, phase)
	if phase == Unindexed {
		// One that has just started has had no time to.
		query = fmt.Sprintf(`WorkflowType = %q AND %s IS NULL AND StartTime < %q`, api.WorkflowImportVM, api.AttributePhase, time.Now().Add(-time.Minute).UTC().Format(time.RFC3339))
	}
	counted, err := temporal.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: `ExecutionStatus = "Running" AND ` + query})
	if err != nil {
		return 0, fmt.Errorf("count the imports in phase %s: %w", phase, err)
	}
	return counted.GetCount(), nil
}
