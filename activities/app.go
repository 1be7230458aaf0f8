package activities

import (
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
)

// Membership is an import's place in an app.
type Membership = record.Membership

// Abort says why an app went back before its commit.
type Abort = record.Abort

// RoundInput names one try at beginning an app's cutover.
type RoundInput struct {
	Ref
	Round int `json:"round"`
	// Until is when this member's consent ends, if it does.
	Until time.Time `json:"until,omitzero"`
}

// Meeting is a point at which an app's members wait for each other.
type Meeting string

// The meetings. On the way out tiers stop in reverse and start in order, and on the way back they do the same.
const (
	TurnToStop      Meeting = "turnToStop"
	Stopped         Meeting = "stopped"
	AllHandedOff    Meeting = "allHandedOff"
	TurnToStart     Meeting = "turnToStart"
	AllUp           Meeting = "allUp"
	TurnToHalt      Meeting = "turnToHalt"
	AllHalted       Meeting = "allHalted"
	TurnToRestore   Meeting = "turnToRestore"
	RunningAgain    Meeting = "runningAgain"
	AllRunningAgain Meeting = "allRunningAgain"
)

// MeetInput is the argument of MeetApp.
type MeetInput struct {
	Ref
	Meeting Meeting `json:"meeting"`
}

// Reversal says how an app has turned back.
type Reversal struct {
	Abort    *Abort        `json:"abort,omitempty"`
	Rollback *api.Decision `json:"rollback,omitempty"`
	// Begun is the result, with no reversal, of a watch that was only until the app's cutover.
	Begun bool `json:"begun,omitempty"`
}

// WatchInput is the argument of WatchApp.
type WatchInput struct {
	Ref
	// UntilBegun also ends the watch when the app's cutover begins.
	UntilBegun bool `json:"untilBegun,omitempty"`
}

// AbortInput is the argument of AbortApp.
type AbortInput struct {
	Record string `json:"record"`
	Abort  Abort  `json:"abort"`
}

// AppRollbackInput is the argument of BeginAppRollback.
type AppRollbackInput struct {
	api.AppRef
	// Done holds the records that have been dealt with. An app has several if VMs were added to it, and its wave started again.
	Done []string `json:"done,omitempty"`
}

// AppProgressInput is the argument of WaitForAppRollback.
type AppProgressInput struct {
	Record string `json:"record"`
	// Started holds the ids of the imports for which a Rollback has been started.
	Started []string `json:"started,omitempty"`
}

// AppProgress is how an app's rollback stands.
type AppProgress struct {
	Imports []api.ImportStatus `json:"imports"`
	// Due holds the imports that have no workflow left to take them back. With none, all are back.
	Due []api.ImportStatus `json:"due,omitempty"`
}
