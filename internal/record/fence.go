package record

import (
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// Fence is written before the source is changed, and removed when a rollback has undone that.
type Fence struct {
	machine.Fence
	// SetAt is zero until the fence is known to be in place.
	SetAt time.Time `json:"setAt,omitzero"`
	// Failure says why the last try did not set it.
	Failure string `json:"failure,omitempty"`
}

// Fenced returns all that the record knows to have been turned off on the source, by its fence or its quarantine.
func (r *Record) Fenced() machine.Fence {
	if r.Retirement == nil {
		return r.Fence.Fence
	}
	return r.Fence.With(machine.Fence{Import: r.Key, Adapters: r.Retirement.Adapters})
}

// NoteFenced says that the fence is in place. A repeat changes nothing.
func (r *Record) NoteFenced() {
	if r.Fence.Failure = ""; r.Fence.SetAt.IsZero() {
		r.Fence.SetAt = time.Now().UTC()
		r.Log("source fenced", api.Decision{})
	}
}

// NoteNotFenced says why the fence could not be set.
func (r *Record) NoteNotFenced(why string) {
	if r.Fence.Failure == "" {
		r.Log("source not fenced", api.Decision{Reason: why})
	}
	r.Fence.SetAt, r.Fence.Failure = time.Time{}, why
}
