package consent

import (
	"time"

	"github.com/vmferry/vmferry/api"
)

// ErrOtherTerms refuses an approval that would replace one that stands.
var ErrOtherTerms = api.Errorf(api.CodeRefused, "The cutover is already approved, on other terms. Withdraw that approval first.")

// ApprovalOf reads the times of a decision.
func ApprovalOf(d api.Decision, now time.Time) (api.Approval, *api.Error) {
	//workflowcheck:ignore it only reads the rules of time zones: see docs/contributing/compatibility.md
	return d.Approval(now)
}

// FromInput returns the approval that the cutover field of an input gives, if any. subject is "the import" or "the wave".
func FromInput(cutover, subject string, now time.Time) (*api.Approval, *api.Error) {
	if cutover == "" || cutover == api.CutoverApproval {
		return nil, nil
	}
	decision := api.Decision{Reason: InputReason(cutover, subject)}
	if cutover == api.CutoverAuto {
		// It means whenever the copy is ready, which may take days.
		decision.Expires = api.ExpiresNever
	} else {
		decision.At = cutover
	}
	approval, failure := ApprovalOf(decision, now)
	return &approval, failure
}

// InputReason is the reason of the approval that FromInput returns.
func InputReason(cutover, subject string) string {
	return subject + " was started with cutover " + cutover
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
// For the same reason, only an approval that says nothing of its end repeats one that expires by default.
func SameTerms(standing, repeated api.Approval) bool {
	if standing.ExpiresByDefault && repeated.NoExpiry {
		return false
	}
	asked := AskedExpiry(standing)
	return standing.At.Equal(repeated.At) && asked.IsZero() == repeated.Expires.IsZero() && !repeated.Expires.Before(asked)
}

// Earliest returns the earlier of two deadlines. A zero time means no deadline.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
