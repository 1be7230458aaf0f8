// Package notify sends events to webhooks.
package notify

import (
	"errors"
	"fmt"
	"slices"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/workflows/settings"
	"github.com/vmferry/vmferry/workflows/step"
)

var stepDeliver = step.New(activities.Deliver, step.Watching, api.CodeWebhookInvalid, "Send the event", "")

// notification is the input of Notify. Its JSON is stored in histories.
type notification struct {
	Webhooks []string  `json:"webhooks"`
	Event    api.Event `json:"event"`
}

// Workflows has the package's workflow as its method.
type Workflows struct{ settings.Worker }

// Notify delivers one event. It fails if a webhook never took the event, so that the loss can be seen in Temporal.
func (w Workflows) Notify(ctx workflow.Context, n notification) (failures error) {
	// Anyone could start it, and so have words of their own signed.
	if workflow.GetInfo(ctx).ParentWorkflowExecution == nil {
		return step.AsError(api.Errorf(api.CodeRefused, "Only imports and waves send events."))
	}
	var deliveries []*step.Future[activities.None]
	for _, webhook := range n.Webhooks {
		deliveries = append(deliveries, stepDeliver.Start(ctx, step.Silent(w.Timing), activities.DeliveryInput{Webhook: webhook, Event: n.Event}))
	}
	for _, delivery := range deliveries {
		_, failure := delivery.Get(ctx)
		failures = errors.Join(failures, step.AsError(failure))
	}
	return failures
}

// Notifier sends each event by a Notify workflow that outlives its parent, so nothing waits for a receiver.
type Notifier struct {
	starting []workflow.Future
}

// Send does nothing if there are no webhooks.
func (n *Notifier) Send(ctx workflow.Context, webhooks []string, event api.Event) {
	if len(webhooks) == 0 {
		return
	}
	event.At = workflow.Now(ctx).UTC()
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	child := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:    fmt.Sprintf("notify-%s-%d", workflow.GetInfo(ctx).WorkflowExecution.RunID, len(n.starting)+1),
		StaticSummary: string(event.Type), ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON,
	}), api.WorkflowNotify, notification{slices.Compact(slices.Sorted(slices.Values(webhooks))), event})
	n.starting = append(n.starting, child.GetChildWorkflowExecution())
}

// Sending reports whether Temporal has yet to take one of the events.
func (n *Notifier) Sending() bool {
	return slices.ContainsFunc(n.starting, func(started workflow.Future) bool { return !started.IsReady() })
}

// Flush waits until Temporal has the events, since it starts no child of a workflow that has closed.
func (n *Notifier) Flush(ctx workflow.Context) {
	for _, started := range n.starting {
		_ = started.Get(ctx, nil) // an event that is lost must not fail an import
	}
}
