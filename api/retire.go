package api

import (
	"errors"
	"slices"
	"time"
)

// WorkflowRetire takes a RetireInput and returns a Retired.
const WorkflowRetire = "Retire"

// CodeTargetUnverified refuses to destroy the source of a target that has no check to pass.
const CodeTargetUnverified Code = "TargetUnverified"

// DefaultHold is how long a source stays in quarantine before it may be destroyed.
const DefaultHold = 14 * 24 * time.Hour

// RetireInput asks for the source of a successful import to be quarantined, or destroyed.
type RetireInput struct {
	ImportRef
	// Destroy deletes the source and its disks. ConfirmName must then be the name that the VM was imported under. A dry run may leave it out.
	Destroy     bool   `json:"destroy,omitempty"`
	ConfirmName string `json:"confirmName,omitempty"`
	// Hold replaces DefaultHold. With "0s" the source need not have been in quarantine.
	Hold Duration `json:"hold,omitempty"`
	// DiscardChanges destroys a source even though it has been powered on since the cutover.
	DiscardChanges bool `json:"discardChanges,omitempty"`
	// DryRun only finds out whether the retirement would be refused.
	DryRun bool `json:"dryRun,omitempty"`
	// Checks must pass now. They then replace the import's, and the target counts as verified.
	Checks []Check `json:"checks,omitempty"`
}

// Validate reports every problem that can be seen without a server.
func (in RetireInput) Validate() *Error {
	if failure := in.ImportRef.Validate(); failure != nil {
		return failure
	}
	if len(in.Checks) > maxListLength {
		return invalid("A retirement takes at most %d checks.", maxListLength)
	}
	problems := append(checkProblems(in.Checks), bounded("confirmName", in.ConfirmName))
	if slices.Contains(in.Checks, CheckNone) {
		problems = append(problems, faultIn("checks", "a retirement cannot waive its checks: name one that the target passes, such as boot or tcp:22"))
	}
	if hold, err := time.ParseDuration(string(in.Hold)); in.Hold != "" && (err != nil || hold < 0) {
		problems = append(problems, faultIn("hold", "hold is %q: write a duration in hours or less, such as 72h or 0s", in.Hold))
	}
	switch {
	case in.Destroy && in.ConfirmName == "" && !in.DryRun:
		problems = append(problems, errors.New("destroy needs the VM's name in --confirm-name (confirmName)"))
	case !in.Destroy && (in.ConfirmName != "" || in.Hold != "" || in.DiscardChanges):
		problems = append(problems, errors.New("--confirm-name (confirmName), --hold (hold) and --discard-changes (discardChanges) go only with destroy"))
	}
	return joinProblems(problems)
}

// HoldingPeriod is Hold, or its default.
func (in RetireInput) HoldingPeriod() time.Duration {
	if in.Hold == "" {
		return DefaultHold
	}
	return in.Hold.Value()
}

// Retired is an import whose source has been retired.
type Retired struct {
	ImportStatus
	Retirement Retirement `json:"retirement"`
}

// Retirement is what has become of a source since its import.
type Retirement struct {
	// Name is the VM's name in quarantine.
	Name          string    `json:"name"`
	QuarantinedAt time.Time `json:"quarantinedAt,omitzero"`
	DestroyedAt   time.Time `json:"destroyedAt,omitzero"`
}
