package record

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/vmferry/vmferry/internal/rules/machine"
)

// retiredLabel marks the record of a retired source. Its value is the vCenter's UUID.
const retiredLabel = "vmferry.io/retired"

// Retirement is written before the source is changed, and removed when a rollback has undone that.
type Retirement struct {
	machine.Quarantine
	// QuarantinedAt is zero until the quarantine is known to be in place.
	QuarantinedAt time.Time `json:"quarantinedAt,omitzero"`
	// DestroyAskedAt is written before vCenter is asked. From then on the source cannot be counted on.
	DestroyAskedAt time.Time `json:"destroyAskedAt,omitzero"`
	DestroyedAt    time.Time `json:"destroyedAt,omitzero"`
}

// Destroyed reports whether the source is known to be gone.
func (r *Retirement) Destroyed() bool { return r != nil && !r.DestroyedAt.IsZero() }

// Doomed reports whether the source is gone, or may be at any moment.
func (r *Retirement) Doomed() bool { return r != nil && !r.DestroyAskedAt.IsZero() }

// Retired returns the records of a vCenter's retired sources. One that is damaged is left out: it must not stop other VMs' imports.
func (s Store) Retired(ctx context.Context, vcenterUUID string) ([]*Record, error) {
	records, _, err := s.readable(ctx, retiredLabel+"="+strings.ToLower(vcenterUUID))
	return records, err
}

// doomed marks a member of an app whose source is gone, or about to be.
const doomed Mark = "lose its source"

// SetDoomed notes whether the source of the member with this key is gone, or about to be.
func (a *App) SetDoomed(key string, is bool) {
	for _, m := range a.Members {
		if m.Key == key && is {
			m.Reach(doomed)
		} else if m.Key == key {
			m.Reached = slices.DeleteFunc(m.Reached, func(mark Mark) bool { return mark == doomed })
		}
	}
}

// SourceDestroyed names a member whose source is gone or about to be, or returns "". The app cannot then go back.
func (a *App) SourceDestroyed() string {
	for _, m := range a.Members {
		if slices.Contains(m.Reached, doomed) {
			return m.VM
		}
	}
	return ""
}
