// Package record keeps one ConfigMap for each source VM. It is the lock that
// stops two imports of a VM, and the memory that outlives their histories.
package record

import (
	"cmp"
	"slices"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/hardware"
	"github.com/vmferry/vmferry/internal/machine"
)

// FormatVersion is the record format that this program reads and writes.
const FormatVersion = 1

const (
	maxTimeline = 200
	maxEarlier  = 20
)

// Record is the state of a VM's latest import.
type Record struct {
	FormatVersion int `json:"formatVersion"`
	// ID is the import's workflow id. Key labels everything that the import creates.
	ID  string `json:"id"`
	Key string `json:"key"`
	// Holder is the workflow that may change the record. It is nil once that has ended.
	Holder *Holder         `json:"holder,omitempty"`
	Input  api.ImportInput `json:"input"`
	// Wave is the id of the wave that started the import. App is set if it moves with others.
	Wave string      `json:"wave,omitempty"`
	App  *Membership `json:"app,omitempty"`

	VCenterUUID string     `json:"vcenterUUID"`
	VM          machine.VM `json:"vm"`
	// WasRunning is the power state to go back to.
	WasRunning     bool          `json:"wasRunning"`
	Target         api.Target    `json:"target"`
	Hardware       hardware.Spec `json:"hardware"`
	NotCarriedOver []string      `json:"notCarriedOver,omitempty"`
	Warnings       []string      `json:"warnings,omitempty"`

	Transfer Transfer `json:"transfer,omitzero"`

	Approval *api.Approval `json:"approval,omitempty"`
	Shutdown *Shutdown     `json:"shutdown,omitempty"`
	// Volumes are the copied disks, in boot order, written before the handoff touches them.
	Volumes []Volume `json:"volumes,omitempty"`
	// Active is the copy that may run.
	Active api.Side `json:"active"`
	// CommittedAt stays set after a rollback: from then on the target's disks are never deleted.
	CommittedAt time.Time `json:"committedAt,omitzero"`
	// GoingBack bars every forward step, including one from an attempt that timed out and still runs.
	GoingBack bool `json:"goingBack,omitempty"`

	Outcome  api.Phase  `json:"outcome,omitempty"`
	Error    *api.Error `json:"error,omitempty"`
	Timeline []Event    `json:"timeline"`
	// Earlier holds the VM's previous imports, oldest first.
	Earlier []Earlier `json:"earlier,omitempty"`
}

// Holder identifies a workflow across its continuations.
type Holder struct {
	Namespace  string `json:"namespace"`
	WorkflowID string `json:"workflowId"`
	FirstRunID string `json:"firstRunId"`
}

// Shutdown is written before the source is asked to stop.
type Shutdown struct {
	RequestedAt time.Time `json:"requestedAt"`
	// Expected is the downtime that was foreseen. It is empty if the source was off.
	Expected api.Duration `json:"expected,omitempty"`
	// Pending is true while the guest may yet act on the request.
	Pending    bool      `json:"pending,omitempty"`
	RestoredAt time.Time `json:"restoredAt,omitzero"`
}

// Volume is a copied disk.
type Volume struct {
	// Disk is the VMDisk that gets the volume, and Claim is Forklift's claim on it.
	Disk          string `json:"disk"`
	Claim         string `json:"claim"`
	ClaimUID      string `json:"claimUID"`
	Name          string `json:"volume"`
	Size          string `json:"size"`
	ReclaimPolicy string `json:"reclaimPolicy"`
}

// Event is a line of the audit trail. By is self-declared.
type Event struct {
	At     time.Time `json:"at"`
	What   string    `json:"what"`
	By     string    `json:"by,omitempty"`
	Ticket string    `json:"ticket,omitempty"`
	Reason string    `json:"reason,omitempty"`
}

// Earlier is what is kept of an import that a later one replaced.
type Earlier struct {
	ID       string        `json:"id"`
	Target   api.Target    `json:"target"`
	Outcome  api.Phase     `json:"outcome"`
	Error    *api.Error    `json:"error,omitempty"`
	Approval *api.Approval `json:"approval,omitempty"`
	EndedAt  time.Time     `json:"endedAt"`
}

// Log adds an event to the timeline.
func (r *Record) Log(what string, who api.Decision) {
	r.Timeline = append(r.Timeline, Event{At: time.Now().UTC(), What: what, By: who.By, Ticket: who.Ticket, Reason: who.Reason})
	r.Timeline = r.Timeline[max(0, len(r.Timeline)-maxTimeline):]
}

// Succeed makes r the import that follows previous, which has ended.
func (r *Record) Succeed(previous *Record) {
	earlier := Earlier{ID: previous.ID, Target: previous.Target, Outcome: previous.Outcome, Error: previous.Error, Approval: previous.Approval}
	if n := len(previous.Timeline); n > 0 {
		earlier.EndedAt = previous.Timeline[n-1].At
	}
	r.Earlier = slices.Concat(previous.Earlier[max(0, len(previous.Earlier)+1-maxEarlier):], []Earlier{earlier})
}

// Committed reports whether the target has ever been the active copy.
func (r *Record) Committed() bool { return !r.CommittedAt.IsZero() }

// Imported reports whether the VM has moved, and no workflow works on it.
func (r *Record) Imported() bool { return r.Holder == nil && r.Active == api.SideTarget }

// HeldBy reports whether holder has the lock.
func (r *Record) HeldBy(holder Holder) bool { return r.Holder != nil && *r.Holder == holder }

// StartsTarget reports whether the import is to leave the target running.
func (r *Record) StartsTarget() bool { return r.WasRunning && !r.Input.NoStart }

// Status is what the record knows of the import's status.
func (r *Record) Status() api.ImportStatus {
	return api.ImportStatus{
		Wave: r.Wave, App: cmp.Or(r.App, &Membership{}).Name,
		ID: r.ID, Phase: r.Outcome, Active: r.Active, Target: r.Target, Approval: r.Approval,
		Engine: r.Transfer.EngineName(), EngineReason: r.Transfer.Reason, Checksums: r.Transfer.Checksums,
		Source:         api.Source{Name: r.VM.Name, ID: r.VM.ID, Path: r.VM.Path, VCenter: r.Input.Source},
		NotCarriedOver: r.NotCarriedOver, Warnings: r.Warnings,
	}
}
