package record

import (
	"cmp"
	"time"

	"github.com/vmferry/vmferry/api"
)

// Hold keeps waves from shutting a VM down again after it was taken back to its source.
type Hold struct {
	// RolledBack holds it from every wave. Otherwise a person stopped its cutover before the commit,
	// which holds it only from the waves of a schedule: nobody is there to ask for those.
	RolledBack bool      `json:"rolledBack,omitempty"`
	Since      time.Time `json:"since"`
}

// Keeps reports whether a wave must leave the VM alone. A nil Hold keeps it from none.
func (h *Hold) Keeps(scheduled bool) bool { return h != nil && (h.RolledBack || scheduled) }

// Hold returns the VM's hold, or nil. It follows from how the import ended, so no step has to write it.
func (r *Record) Hold() *Hold {
	terminated := r.Error != nil && r.Error.Code == api.CodeTerminated
	switch {
	case r.Holder != nil || r.Active == api.SideTarget || !r.ReleasedAt.IsZero():
		return nil
	case r.Outcome == api.PhaseRolledBack:
		return &Hold{RolledBack: true, Since: r.Latest().EndedAt}
	case r.Shutdown != nil && (r.Outcome == api.PhaseCanceled || terminated):
		return cmp.Or(r.EarlierHold, &Hold{Since: r.Latest().EndedAt})
	}
	return r.EarlierHold
}

// Release ends the hold, if there is one.
func (r *Record) Release(who api.Decision) {
	if r.Hold() != nil {
		r.ReleasedAt = time.Now().UTC()
		r.Log("released for waves", who)
	}
}
