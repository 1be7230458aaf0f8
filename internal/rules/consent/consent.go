// Package consent decides whether a source may be shut down at a given time.
package consent

import (
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

// Consent is all that people and a wave have said about shutting one source down.
// Its methods return a changed copy, and two values differ whenever something new has been said.
type Consent struct {
	Approval *api.Approval
	// NeedsApproval is false only of a source that was off when last checked, and whose cutover nobody has held back since.
	NeedsApproval bool
	// Withdrawn is true from a withdrawal until the next approval. A check that finds the source off does not end it.
	Withdrawn bool

	// InWave is true if the import works only under permits. Permit is then the latest.
	InWave bool
	Permit Permit
	// Spent counts the wave's approvals that the import has used up, or that were withdrawn from it.
	Spent int
}

// Admits reports whether the import's wave lets it work on a task. An import on its own needs no permit.
func (c Consent) Admits(task schedule.Task) bool { return !c.InWave || c.Permit.Task == task }

// Allows reports whether the source may be shut down now.
func (c Consent) Allows(now time.Time) bool {
	switch {
	case !c.Admits(schedule.Cutover):
		return false
	case Stands(c.Approval, now):
		return !now.Before(c.Approval.At)
	default:
		return !c.NeedsApproval
	}
}

// Expires is when the approval ends, or zero.
func (c Consent) Expires() time.Time {
	if c.Approval == nil {
		return time.Time{}
	}
	return c.Approval.Expires
}

// DropExpired forgets an approval that has expired, and returns it.
func (c Consent) DropExpired(now time.Time) (next Consent, expired *api.Approval) {
	if c.Admits(schedule.Cutover) && Expired(c.Approval, now) {
		expired, c.Approval = c.Approval, nil
	}
	return c, expired
}

// Approve never replaces an approval that stands. It ignores a repeat, and refuses other terms.
func (c Consent) Approve(approval api.Approval, now time.Time) (Consent, *api.Error) {
	switch {
	case !Stands(c.Approval, now):
		c.Approval, c.Withdrawn = &approval, false
	case !SameTerms(*c.Approval, approval):
		return c, ErrOtherTerms
	}
	return c, nil
}

// Withdraw takes the approval back. That also holds back a source that is off, and so needed none.
// It counts even with no approval here: the source may be found off, or a wave may have one to pass on.
func (c Consent) Withdraw() Consent {
	c.Withdrawn = true
	return c.Spend().Needing(true)
}

// Spend uses the approval up, so that it cannot serve a shutdown much later than the one it was given for.
func (c Consent) Spend() Consent {
	if c.InWave {
		c.Spent++
	}
	return c.WithoutApproval()
}

// WithoutApproval forgets the approval. Unlike after Spend, a wave may pass the same one on again.
func (c Consent) WithoutApproval() Consent {
	c.Approval = nil
	return c
}

// Needing sets NeedsApproval, which stays true after a withdrawal.
func (c Consent) Needing(approval bool) Consent {
	c.NeedsApproval = approval || c.Withdrawn
	return c
}
