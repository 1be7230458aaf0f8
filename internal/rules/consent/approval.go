package consent

import (
	"time"

	"github.com/vmferry/vmferry/api"
)

// ErrOtherTerms refuses an approval that would replace one that stands.
var ErrOtherTerms = api.Errorf(api.CodeRefused, "The cutover is already approved, on other terms. Withdraw that approval first.")

// ApprovalOf reads the times of a decision.
func ApprovalOf(d api.Decision, now time.Time) (api.Approval, *api.Error) {
	//workflowcheck:ignore it only reads the rules of time zones: see docs/upgrading.md
	return d.Approval(now)
}

// FromInput returns the approval that the cutover field of an input gives, if any. subject is "the import" or "the wave".
func FromInput(cutover, subject string, now time.Time) (*api.Approval, *api.Error) {
	if cutover == "" || cutover == api.CutoverApproval {
		return nil, nil
	}
	decision := api.Decision{Reason: subject + " was started with cutover " + cutover}
	if cutover != api.CutoverAuto {
		decision.At = cutover
	}
	approval, failure := ApprovalOf(decision, now)
	return &approval, failure
}

// Expired is false of a missing approval.
func Expired(approval *api.Approval, now time.Time) bool {
	return approval != nil && !approval.Expires.IsZero() && !now.Before(approval.Expires)
}

// Stands is true of an approval that exists and has not expired. Its time may be yet to come.
func Stands(approval *api.Approval, now time.Time) bool {
	return approval != nil && !Expired(approval, now)
}

// SameTerms reports whether an approval only repeats the standing one. A repeated "expires in 2h" does, though it ends later.
// One that ends earlier does not: the standing approval is kept, so the earlier end would be dropped in silence.
func SameTerms(standing, repeated api.Approval) bool {
	return standing.At.Equal(repeated.At) && standing.Expires.IsZero() == repeated.Expires.IsZero() && !repeated.Expires.Before(standing.Expires)
}

// Earliest returns the earlier of two deadlines. A zero time means no deadline.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
