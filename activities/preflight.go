package activities

import "github.com/vmferry/vmferry/api"

// Resolved is a VM pinned to its id.
type Resolved struct {
	Source api.Source `json:"source"`
	Record string     `json:"record"`
	// Name is the target's default name.
	Name string `json:"name"`
	// Wave is nil for an import on its own.
	Wave *WaveTerms `json:"wave,omitempty"`
}

// WaveTerms is what a wave knew of a VM when it took it on. Its import may start weeks later.
type WaveTerms struct {
	// Expect is the file's, with the UUID that the wave has seen.
	Expect api.ExpectedVM `json:"expect,omitzero"`
	// Running makes the VM count as running, even if someone has stopped it since.
	Running bool `json:"running,omitempty"`
	// Scheduled is true if a schedule started the wave, and not a person.
	Scheduled bool `json:"scheduled,omitempty"`
	// AwaitedBy names what waits for the checks of a VM that was off.
	AwaitedBy string `json:"awaitedBy,omitempty"`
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
	Status api.ImportStatus `json:"status"`
	// Running stays true of a source that someone has stopped by hand. Its cutover starts the target, and so still needs consent.
	Running bool `json:"running"`
	// CopyKey differs from an engine's when the VM has changed too much for what the engine has prepared.
	CopyKey string `json:"planKey"`
}

// RecheckInput is the argument of Recheck.
type RecheckInput struct {
	Ref
	// Precopied is true when a warm copy already has its claims and a snapshot.
	Precopied bool `json:"precopied,omitempty"`
}
