package api

import "time"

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
