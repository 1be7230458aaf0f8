package status

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/present"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/workflows/notify"
)

// events is what a Tracker keeps for its webhooks.
type events struct {
	notify.Notifier
	webhooks []string
	// inCutover is true while the webhooks have been told of a cutover's start and not of its end.
	inCutover bool
}

func (t *Tracker) announce(ctx workflow.Context, kind api.EventType, format string, args ...any) {
	entry := api.ImportStatus{ID: t.ID, Source: t.Source, Wave: t.Wave, App: t.App}.Following(t.ImportStatus)
	message := present.Source(t.Source) + " " + fmt.Sprintf(format, args...)
	t.events.Send(ctx, t.events.webhooks, api.Event{Type: kind, Message: message, Wave: t.Wave, Import: &entry})
}

// Announcing reports whether an event would be lost if this run ended now.
func (t *Tracker) Announcing() bool { return t.events.Sending() }

// AnnounceApprovalNeeded tells the webhooks that the import waits for a person.
func (t *Tracker) AnnounceApprovalNeeded(ctx workflow.Context) {
	t.announce(ctx, api.EventApprovalNeeded, "is ready to cut over. Approve it with: vmferry approve %s", text.Shell(t.ID))
}

// AnnounceCutover tells the webhooks that a cutover has begun.
func (t *Tracker) AnnounceCutover(ctx workflow.Context) {
	t.events.inCutover = true
	t.announce(ctx, api.EventCutoverStarted, "has begun its cutover to %s/%s.", t.Target.Namespace, t.Target.Name)
}

// AnnouncePutOff tells the webhooks that a cutover has ended with the source running and the import still open.
func (t *Tracker) AnnouncePutOff(ctx workflow.Context) {
	t.events.inCutover = false
	t.announce(ctx, api.EventCutoverEnded, "has put off its cutover. See why with: vmferry status %s", text.Shell(t.ID))
}

// AnnounceEnd tells the webhooks the outcome, and waits until Temporal has every event.
// didWork is false for a run that never held the record, and so only repeats an earlier run's outcome or has failed.
func (t *Tracker) AnnounceEnd(ctx workflow.Context, didWork bool) {
	detail := t.Message
	if t.Error != nil {
		detail = t.Error.Brief().Error()
	}
	switch {
	case t.events.inCutover || didWork && (t.Active == api.SideTarget || t.Phase == api.PhaseRolledBack):
		t.announce(ctx, api.EventCutoverEnded, "ended its cutover: %s. %s", present.Phase(t.ImportStatus), detail)
	case t.Phase == api.PhaseFailed && t.Error != nil:
		t.announce(ctx, api.EventImportFailed, "was not imported. %s", detail)
	}
	t.events.Flush(ctx)
}
