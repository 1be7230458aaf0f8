package api

import (
	"slices"
	"time"
)

// Hooks name Jobs that the operator has defined in the control namespace. Those of one point run in turn.
type Hooks struct {
	// BeforeShutdown run before a running source is stopped. One that fails stops the cutover.
	BeforeShutdown []string `json:"beforeShutdown,omitempty"`
	// AfterStart run when the target has passed its checks. One that fails counts as a failed check.
	AfterStart []string `json:"afterStart,omitempty"`
	// AfterRollback run when the source is back, after a cutover that had begun. One that fails is only noted.
	AfterRollback []string `json:"afterRollback,omitempty"`
}

// HookPoint is a field of Hooks, by its JSON name.
type HookPoint string

// The points at which hooks run.
const (
	HookBeforeShutdown HookPoint = "beforeShutdown"
	HookAfterStart     HookPoint = "afterStart"
	HookAfterRollback  HookPoint = "afterRollback"
)

// At returns the hooks of a point.
func (h Hooks) At(point HookPoint) []string {
	switch point {
	case HookBeforeShutdown:
		return h.BeforeShutdown
	case HookAfterStart:
		return h.AfterStart
	default:
		return h.AfterRollback
	}
}

// All returns the hooks of every point.
func (h Hooks) All() []string { return slices.Concat(h.BeforeShutdown, h.AfterStart, h.AfterRollback) }

// The codes of hooks and webhooks.
const (
	CodeHookInvalid    Code = "HookInvalid"
	CodeHookFailed     Code = "HookFailed"
	CodeWebhookInvalid Code = "WebhookInvalid"
)

// Acceptable reports whether a target that is held with this code can be kept with SignalAccept.
func (c Code) Acceptable() bool { return c == CodeVerificationFailed || c == CodeHookFailed }

// WorkflowNotify delivers one Event. Imports and waves start it, and do not wait for it.
const WorkflowNotify = "Notify"

// EventType says what an Event tells of.
type EventType string

// The types of event.
const (
	EventApprovalNeeded  EventType = "approvalNeeded"
	EventCutoverStarted  EventType = "cutoverStarted"
	EventCutoverEnded    EventType = "cutoverEnded"
	EventAttentionNeeded EventType = "attentionNeeded"
	// EventImportFailed is an import that failed before its cutover.
	EventImportFailed EventType = "importFailed"
	EventBudgetSpent  EventType = "budgetSpent"
	EventWaveEnded    EventType = "waveEnded"
)

// Event is the body of a webhook in JSON format.
type Event struct {
	Type EventType `json:"type"`
	At   time.Time `json:"at"`
	// Message is a sentence or two for people.
	Message string `json:"message"`
	// Wave is the id of the wave that the event is of, or that Import belongs to.
	Wave   string        `json:"wave,omitempty"`
	Import *ImportStatus `json:"import,omitempty"`
	Totals *Totals       `json:"totals,omitempty"`
}

// names checks a list of hooks or webhooks.
func names(field string, list []string) (problems []error) {
	const most = 24
	if len(list) > most {
		return []error{faultIn(field, "%s has %d names and the limit is %d", field, len(list), most)}
	}
	for _, name := range list {
		problems = append(problems, required(field, name), label.validate(field, name))
	}
	return problems
}
