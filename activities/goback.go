package activities

import "github.com/vmferry/vmferry/api"

// GoBackInput says who or what turned an import back.
type GoBackInput struct {
	Ref
	Who api.Decision `json:"who"`
	// Cause is what an app is told of why its member turned back.
	Cause api.Code `json:"cause,omitempty"`
}

// WentBack is the result of TurnBack.
type WentBack struct {
	// Held is false when this run never took the record, and so changed nothing.
	Held bool `json:"held,omitempty"`
	// Committed is true when a commit that seemed to fail had landed. The import must then go on.
	Committed bool `json:"committed,omitempty"`
	// Abort is why the import's app goes back, and Begun is true if any of its sources may have been stopped.
	Abort *Abort `json:"abort,omitempty"`
	Begun bool   `json:"begun,omitempty"`
}

// Restored is the result of RestoreSource.
type Restored struct {
	// Touched is false when no cutover had begun.
	Touched bool `json:"touched,omitempty"`
	Running bool `json:"running,omitempty"`
}

// ReopenInput is the argument of Reopen.
type ReopenInput struct {
	Ref
	// Rollback is true to take back a committed import, and false to recover a terminated one.
	Rollback bool         `json:"rollback,omitempty"`
	Who      api.Decision `json:"who"`
}

// Reopened is an import as its record has it.
type Reopened struct {
	Status api.ImportStatus `json:"status"`
	Input  api.ImportInput  `json:"input"`
	// Closed is true when nothing is left to do. The record was then not taken.
	Closed    bool        `json:"closed,omitempty"`
	Committed bool        `json:"committed,omitempty"`
	GoingBack bool        `json:"goingBack,omitempty"`
	App       *Membership `json:"app,omitempty"`
}
