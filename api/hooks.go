package api

import "slices"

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
