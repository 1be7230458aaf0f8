package api

import (
	"errors"
	"fmt"
	"time"
)

// Decision is the payload of every signal. All fields are optional.
type Decision struct {
	// By is self-declared: Temporal does not tell a workflow who sent a signal.
	By     string `json:"by,omitempty"`
	Ticket string `json:"ticket,omitempty"`
	Reason string `json:"reason,omitempty"`
	// App or VM narrows a decision that is sent to a wave. VM is a name, a path, an id or an import's id.
	App string `json:"app,omitempty"`
	VM  string `json:"vm,omitempty"`
	// At is the time before which a cutover must not begin.
	At string `json:"at,omitempty"`
	// Expires is the time after which a cutover must not begin, or a duration
	// counted from At, or from now if there is no At, or ExpiresNever.
	// Left out, it is DefaultExpiry, unless a wave's windows bound the cutover.
	Expires string `json:"expires,omitempty"`
}

// DefaultExpiry is how long an approval lasts that says nothing of its end, and that no window bounds.
const DefaultExpiry = 4 * time.Hour

// ExpiresNever is the Decision.Expires of an approval that stands until it is used or withdrawn.
const ExpiresNever = "never"

// Validate reports problems with the decision's text.
func (d Decision) Validate() *Error { return joinProblems(d.problems()) }

func (d Decision) problems() []error {
	problems := []error{bounded("by", d.By), bounded("ticket", d.Ticket), bounded("reason", d.Reason), bounded("app", d.App), bounded("vm", d.VM)}
	if d.App != "" && d.VM != "" {
		problems = append(problems, errors.New("give app or vm, but not both"))
	}
	return problems
}

// Approval is consent to shut a source down.
type Approval struct {
	// By is self-declared.
	By      string    `json:"by,omitempty"`
	Ticket  string    `json:"ticket,omitempty"`
	Reason  string    `json:"reason,omitempty"`
	GivenAt time.Time `json:"givenAt"`
	At      time.Time `json:"at,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	// ExpiresByDefault is true if Expires was not asked for. NoExpiry is true if none was asked for, or the input's cutover is auto.
	ExpiresByDefault bool `json:"expiresByDefault,omitempty"`
	NoExpiry         bool `json:"noExpiry,omitempty"`
}

// Approval reads the decision as an approval given at now. The workflow adds the default expiry, since it knows of windows.
func (d Decision) Approval(now time.Time) (Approval, *Error) {
	approval := Approval{By: d.By, Ticket: d.Ticket, Reason: d.Reason, GivenAt: now.UTC(), NoExpiry: d.Expires == ExpiresNever}
	problems, begins := d.problems(), approval.GivenAt
	var err error
	if d.At != "" {
		if approval.At, err = ParseTime(d.At); err != nil {
			problems = append(problems, fmt.Errorf("at: %w", err))
		} else if approval.At.After(begins) {
			begins = approval.At
		}
	}
	if length, notDuration := time.ParseDuration(d.Expires); notDuration == nil {
		approval.Expires = begins.Add(length)
		if !approval.At.IsZero() {
			approval.Expires = approval.At.Add(length)
		}
	} else if d.Expires != "" && !approval.NoExpiry {
		if approval.Expires, err = ParseTime(d.Expires); err != nil {
			problems = append(problems, fmt.Errorf("expires must be a duration such as 2h, never or a time, and %w", err))
		}
	}
	if !approval.Expires.IsZero() && !approval.Expires.After(begins) {
		problems = append(problems, fmt.Errorf("the approval would expire at %s, before it could be used: give a later expires", FormatTime(approval.Expires)))
	}
	return approval, joinProblems(problems)
}
