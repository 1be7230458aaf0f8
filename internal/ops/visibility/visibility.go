// Package visibility asks Temporal what it sees of vmferry: who polls, and which imports are open.
package visibility

import (
	"context"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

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

// timeToPublish is how long an import that has just started may have no phase.
const timeToPublish = time.Minute

// CountUnindexed counts the open imports whose phase is Unindexed. It fails without the search attributes.
func CountUnindexed(ctx context.Context, temporal client.Client) (int64, error) {
	query := fmt.Sprintf(`ExecutionStatus = "Running" AND WorkflowType = %q AND %s IS NULL AND StartTime < %q`,
		api.WorkflowImportVM, api.AttributePhase, time.Now().Add(-timeToPublish).UTC().Format(time.RFC3339))
	counted, err := temporal.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: query})
	if err != nil {
		return 0, fmt.Errorf("count the imports that publish no phase: %w", err)
	}
	return counted.GetCount(), nil
}

// CountOpen counts the open imports, uploads, rollbacks and recoveries by phase, with one call for each thousand.
// Temporal counts only one phase in a call, and by default allows a namespace ten such calls a second.
func CountOpen(ctx context.Context, temporal client.Client) (map[api.Phase]int, error) {
	request := &workflowservice.ListWorkflowExecutionsRequest{PageSize: 1000, Query: fmt.Sprintf(`ExecutionStatus = "Running" AND WorkflowType IN (%q, %q, %q, %q)`,
		api.WorkflowImportVM, api.WorkflowUpload, api.WorkflowRollback, api.WorkflowRecover)}
	counts := map[api.Phase]int{}
	for {
		page, err := temporal.ListWorkflow(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("list the open imports: %w", err)
		}
		for _, open := range page.GetExecutions() {
			var phase api.Phase
			published := open.GetSearchAttributes().GetIndexedFields()[api.AttributePhase]
			if published != nil && converter.GetDefaultDataConverter().FromPayload(published, &phase) == nil {
				counts[phase]++
			} else if open.GetType().GetName() == api.WorkflowImportVM && time.Since(open.GetStartTime().AsTime()) > timeToPublish {
				counts[Unindexed]++
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			return counts, nil
		}
	}
}
