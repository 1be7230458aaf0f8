package workflows

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/present"
	"github.com/vmferry/vmferry/internal/view/text"
)

var stepDeliver = step{do.Deliver, "Send the event", "", watching, api.CodeWebhookInvalid}

// notification is the input of Notify. Its JSON is stored in histories.
type notification struct {
	Webhooks []string  `json:"webhooks"`
	Event    api.Event `json:"event"`
}

// notify is the Notify workflow. It fails if a webhook never took the event, which is where that can be seen.
func (w definitions) notify(ctx workflow.Context, n notification) (failures error) {
	// Anyone could start it, and so have words of their own signed.
	if workflow.GetInfo(ctx).ParentWorkflowExecution == nil {
		return refuse(api.Errorf(api.CodeRefused, "Only imports and waves send events."))
	}
	var deliveries []workflow.Future
	for _, webhook := range n.Webhooks {
		deliveries = append(deliveries, begin(ctx, w.Timing, stepDeliver, activities.DeliveryInput{Webhook: webhook, Event: n.Event}))
	}
	for _, delivery := range deliveries {
		failures = errors.Join(failures, refuse(stepDeliver.failure(delivery.Get(ctx, nil))))
	}
	return failures
}

// herald sends events, each by a workflow of its own that outlives its parent. Nothing waits for a receiver.
type herald struct {
	sent     int
	starting []workflow.Future
}

func (h *herald) send(ctx workflow.Context, webhooks []string, event api.Event) {
	if len(webhooks) == 0 {
		return
	}
	h.sent++
	event.At = workflow.Now(ctx).UTC()
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	child := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:    fmt.Sprintf("notify-%s-%d", workflow.GetInfo(ctx).WorkflowExecution.RunID, h.sent),
		StaticSummary: string(event.Type), ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON,
	}), api.WorkflowNotify, notification{slices.Compact(slices.Sorted(slices.Values(webhooks))), event})
	h.starting = append(h.starting, child.GetChildWorkflowExecution())
}

func (h *herald) idle() bool {
	return !slices.ContainsFunc(h.starting, func(started workflow.Future) bool { return !started.IsReady() })
}

// finish waits until Temporal has the events, since it starts no child of a workflow that has closed.
func (h *herald) finish(ctx workflow.Context) {
	for _, started := range h.starting {
		_ = started.Get(ctx, nil) // an event that is lost must not fail an import
	}
}

func (r *run) announce(ctx workflow.Context, kind api.EventType, format string, args ...any) {
	entry := api.ImportStatus{ID: r.Status.ID, Source: r.Status.Source, Wave: r.Status.Wave, App: r.Status.App}.Following(r.Status)
	message := present.Source(r.Status.Source) + " " + fmt.Sprintf(format, args...)
	r.herald.send(ctx, r.Input.Notify, api.Event{Type: kind, Message: message, Wave: r.Status.Wave, Import: &entry})
}

// announceWait tells of an import that waits for approval, once for each time that it needs one. A wave speaks for its own.
func (r *run) announceWait(ctx workflow.Context) {
	needed := r.Member == nil && r.Status.Approval == nil
	if needed && !r.Asked {
		r.announce(ctx, api.EventApprovalNeeded, "is ready to cut over. Approve it with: vmferry approve %s", text.Shell(r.Status.ID))
	}
	r.Asked = needed
}

func (r *run) announceEnd(ctx workflow.Context) {
	detail := r.Status.Message
	if cause := r.Status.Error.Brief(); cause != nil {
		detail = cause.Error()
	}
	if r.cutoverBegun || r.Status.Active == api.SideTarget && r.held || r.Status.Phase == api.PhaseRolledBack && r.held {
		r.announce(ctx, api.EventCutoverEnded, "ended its cutover: %s. %s", r.Status.Phase, detail)
	} else if r.Status.Phase == api.PhaseFailed && r.Status.Error != nil {
		r.announce(ctx, api.EventImportFailed, "was not imported. %s", detail)
	}
	r.herald.finish(ctx)
}

func (v *wave) announce(ctx workflow.Context, kind api.EventType, format string, args ...any) {
	message := "Wave " + v.status.ID + " " + fmt.Sprintf(format, args...)
	v.herald.send(ctx, slices.Concat(v.doc.Notify, v.doc.Defaults.Notify), api.Event{Type: kind, Message: message, Wave: v.status.ID, Totals: new(api.TotalsOf(v.status.Imports))})
}

// announceWait tells of a wave in which something waits for approval, and again only after nothing has.
func (v *wave) announceWait(ctx workflow.Context) {
	needed := slices.ContainsFunc(v.imports, func(m *waveImport) bool {
		return !m.ended && !m.entry.Admitted && strings.Contains(m.entry.WaitingFor, "approval")
	})
	if needed && !v.asked {
		v.announce(ctx, api.EventApprovalNeeded, "has VMs that wait for approval. Approve it with: vmferry approve %s", text.Shell(v.status.ID))
	}
	v.asked = needed
}
