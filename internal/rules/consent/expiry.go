package consent

import (
	"time"

	"github.com/vmferry/vmferry/api"
)

// LacksExpiry is true of an approval that says nothing of its end.
func LacksExpiry(approval *api.Approval) bool {
	return approval != nil && approval.Expires.IsZero() && !approval.NoExpiry
}

// WithDefaultExpiry returns a copy of such an approval that ends api.DefaultExpiry after its time, or else after it was given.
// It is for an approval that no window bounds.
func WithDefaultExpiry(approval api.Approval) *api.Approval {
	from := approval.At
	if from.IsZero() {
		from = approval.GivenAt
	}
	approval.Expires, approval.ExpiresByDefault = from.Add(api.DefaultExpiry), true
	return &approval
}

// AskedExpiry is the end that whoever approved has asked for, or zero.
func AskedExpiry(approval api.Approval) time.Time {
	if approval.ExpiresByDefault {
		return time.Time{}
	}
	return approval.Expires
}
