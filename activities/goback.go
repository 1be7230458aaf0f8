package activities

import "github.com/vmferry/vmferry/api"

// GoBackInput says who or what turned an import back.
type GoBackInput struct {
	Ref
	Who api.Decision `json:"who"`
	// Cause is what an app is told of why its member turned back.
	Cause api.Code `json:"cause,omitempty"`
	// CuttingOver is the workflow's word that it may have stopped the source, which an outdated record would deny.
	CuttingOver bool `json:"cuttingOver,omitempty"`
	// Offered is true once an only copy has been handed off, and nobody has chosen to go on with it.
	Offered bool `json:"offered,omitempty"`
}

// WentBack is the result of TurnBack.
type WentBack struct {
	// Held is false when this run never took the record, and so changed nothing.
	Held bool `json:"held,omitempty"`
	// Committed is true when a commit that seemed to fail had landed. The import must then go on.
	Committed bool `json:"committed,omitempty"`
	// SourceGone, if set, says how the source has gone since it was copied whole. The import has then not turned back.
	SourceGone string `json:"sourceGone,omitempty"`
	// Abort is why the import's app goes back, and Begun is true if any of its sources may have been stopped.
	Abort *Abort `json:"abort,omitempty"`
	Begun bool   `json:"begun,omitempty"`
}

// Restored is the result of RestoreSource.
type Restored struct {
	// Touched is false when no cutover had begun.
	Touched bool `json:"touched,omitempty"`
	Running bool `json:"running,omitempty"`
	// Unexpected, if set, is a sentence that says how the source is instead, for one that could not be restored or that someone else has stopped.
	Unexpected string `json:"unexpected,omitempty"`
}

// Deleted is the result of DeleteTarget.
type Deleted struct {
	// Kept, if set, is a sentence that says why the target was not deleted after all.
	Kept string `json:"kept,omitempty"`
}

// ReopenInput is the argument of Reopen.
type ReopenInput struct {
	Ref
	// Rollback is true to take back a committed import, and false to recover a terminated one.
	Rollback bool         `json:"rollback,omitempty"`
	Who      api.Decision `json:"who"`
	// Keep is a person's choice of the copy that counts, if they have made one.
	Keep api.Side `json:"keep,omitempty"`
	// AfterReset is true of a workflow that goes on with a record that it holds, and takes no other.
	AfterReset bool `json:"afterReset,omitempty"`
}

// Reopened is an import as its record has it.
type Reopened struct {
	Status api.ImportStatus `json:"status"`
	Input  api.ImportInput  `json:"input"`
	// Closed is true when nothing is left to do. The record was then not taken.
	Closed bool `json:"closed,omitempty"`
	// Now is then a sentence that says what is there, if that could be seen.
	Now       string      `json:"now,omitempty"`
	Committed bool        `json:"committed,omitempty"`
	GoingBack bool        `json:"goingBack,omitempty"`
	App       *Membership `json:"app,omitempty"`
}
