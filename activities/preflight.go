package activities

import "github.com/vmferry/vmferry/api"

// Resolved is a VM pinned to its id.
type Resolved struct {
	Source api.Source `json:"source"`
	Record string     `json:"record"`
	// Name is the target's default name.
	Name string `json:"name"`
}

// PreflightInput is the argument of Preflight.
type PreflightInput struct {
	Ref
	Input api.ImportInput `json:"input"`
	VM    Resolved        `json:"vm"`
	Wave  string          `json:"wave,omitempty"`
	App   *Membership     `json:"app,omitempty"`
}

// Checked is an import that may go ahead, unless its status says AlreadyImported.
type Checked struct {
	Status  api.ImportStatus `json:"status"`
	Running bool             `json:"running"`
	// CopyKey differs from an engine's when the VM has changed too much for what the engine has prepared.
	CopyKey string `json:"planKey"`
}

// RecheckInput is the argument of Recheck.
type RecheckInput struct {
	Ref
	// Precopied is true when a warm copy already has its claims and a snapshot.
	Precopied bool `json:"precopied,omitempty"`
}
