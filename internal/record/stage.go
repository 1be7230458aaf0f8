package record

import (
	"time"

	"github.com/vmferry/vmferry/api"
)

// Stage says where an import's disks are, and so what may be done to them. It only moves forward.
// Which way the import is heading is GoingBack, and which copy may run is Active.
type Stage string

// The stages, in their order.
const (
	// Copying is from the start until every staged volume is whole. The engine may replace any of them.
	Copying Stage = "copying"
	// Copied is from then until the commit. The volumes are final and listed in Volumes, and the handoff moves them to the tenant.
	Copied Stage = "copied"
	// Committed stays after a rollback: the target has been the active copy, so its disks are never deleted.
	Committed Stage = "committed"
)

func (s Stage) known() bool { return s == Copying || s == Copied || s == Committed }

// NoteCopied ends the copy. A repeat changes nothing: once the staged claims are gone, only this list says which volume is which disk.
func (r *Record) NoteCopied(volumes []Volume) {
	if r.Stage == Copying {
		r.Stage, r.Volumes = Copied, volumes
		r.Log("disks copied", api.Decision{})
	}
}

// Commit makes the target the active copy. A repeat changes nothing, even after a rollback.
func (r *Record) Commit() {
	if r.Stage != Committed {
		r.Stage, r.Active, r.CommittedAt = Committed, api.SideTarget, time.Now().UTC()
		r.Log("committed", api.Decision{})
	}
}

// Committed reports whether the target has ever been the active copy.
func (r *Record) Committed() bool { return r.Stage == Committed }

// BeginRollback bars every forward step of a committed import. A repeat changes nothing.
func (r *Record) BeginRollback(who api.Decision) {
	if !r.GoingBack {
		r.GoingBack = true
		r.Log(RollbackRequested, who)
	}
}
