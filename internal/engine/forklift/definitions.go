package forklift

import (
	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

// The engine's own activities. Their names and JSON are stored in histories.
var (
	// EnsureProviders returns the name of the source's provider.
	EnsureProviders = activities.Definition[activities.Ref, string]{Name: "EnsureProviders"}
	// CreatePlan returns the copy key of the VM as it was planned.
	CreatePlan     = activities.Definition[PlanInput, string]{Name: "CreatePlan"}
	WaitForPlan    = activities.Definition[ValidationInput, activities.None]{Name: "WaitForPlan"}
	StartPrecopy   = activities.Definition[AttemptRef, activities.None]{Name: "StartPrecopy"}
	StartCopy      = activities.Definition[PlanInput, activities.None]{Name: "StartCopy"}
	WaitForCopy    = activities.Definition[CopyInput, Copied]{Name: "WaitForCopy"}
	WaitForRefresh = activities.Definition[CopyInput, Copied]{Name: "WaitForRefresh"}
	WaitForPause   = activities.Definition[AttemptRef, Copied]{Name: "WaitForPause"}
)

// AttemptRef names one try at the transfer: a Plan, its maps and its Migration.
type AttemptRef struct {
	activities.Ref
	Attempt int `json:"attempt"`
}

// PlanInput names an attempt and its source provider.
type PlanInput struct {
	AttemptRef
	Provider string `json:"provider"`
}

// ValidationInput is the argument of WaitForPlan.
type ValidationInput struct {
	AttemptRef
	SourceOff bool `json:"sourceOff,omitempty"`
}

// Copied is how far a transfer has come.
type Copied struct {
	Done     bool          `json:"done,omitempty"`
	Progress *api.Progress `json:"progress,omitempty"`
	Precopy  *api.Precopy  `json:"precopy,omitempty"`
}

// CopyInput is the argument of the activities that follow a transfer.
type CopyInput struct {
	AttemptRef
	// Known is what the workflow has been told so far.
	Known Copied `json:"known"`
	// First is true to wait for a warm Migration's first copy, and false for its end.
	First bool `json:"first,omitempty"`
}
