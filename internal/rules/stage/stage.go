// Package stage says how far an import's workflow has come, and so which decisions it can still take.
package stage

import "github.com/vmferry/vmferry/api"

// Stage is coarser than the phase in a status, which is for people to read.
type Stage int

// The stages, in the order of an import. One whose cutover is put off returns to BeforeCutover.
const (
	BeforeCutover Stage = iota
	// BeforeShutdown is a cutover that has begun, and whose approval can still be taken back.
	BeforeShutdown
	// CuttingOver means that the source may be off.
	CuttingOver
	// Committing begins when the commit is attempted, because from then on it may have landed.
	Committing
	Committed
	GoingBack
	Closing
)

// Revocable reports whether taking consent back still keeps the source running.
func (s Stage) Revocable() bool { return s <= BeforeShutdown }

// State is an import's stage, with the decisions that it has taken.
type State struct {
	Stage Stage
	// Started is true once the target has been told to run.
	Started bool
	// InDoubt is true at GoingBack while the workflow has yet to learn whether the commit has landed, and it must go on after all.
	InDoubt bool
	// NoSource is true of an upload, which has nothing to shut down or to go back to.
	NoSource bool

	Cancel, Rollback, Accept *api.Decision
}

// Takes reports whether the decision with a signal's name would take effect now.
// It returns false and no refusal for one that asks for what is happening anyway.
func (s State) Takes(decision string, now api.ImportStatus) (takesEffect bool, refusal *api.Error) {
	switch {
	case s.NoSource && decision != api.SignalCancel:
		return false, api.Errorf(api.CodeRefused, "An upload has no source, and takes only cancel.")
	case s.InDoubt:
		return false, api.Errorf(api.CodeRefused, "The workflow is finding out whether the commit has landed. See its status in a moment, and decide again.")
	}
	switch decision {
	case api.SignalCutover:
		if s.Stage != BeforeCutover || s.Cancel != nil {
			return false, tooLate(now, "")
		}
		return true, nil
	case api.SignalWithdraw:
		return s.takesWithdrawal(now)
	case api.SignalCancel:
		return s.takesCancel(now)
	case api.SignalRollback:
		if s.Rollback != nil || s.Stage == GoingBack {
			return false, nil
		}
		refusal = s.refuseUnlessCommitted(now)
		return refusal == nil, refusal
	case api.SignalAccept:
		return s.takesAccept(now)
	}
	return false, api.Errorf(api.CodeInvalidInput, "An import takes no decision %q.", decision)
}

func (s State) takesWithdrawal(now api.ImportStatus) (bool, *api.Error) {
	switch {
	case s.Stage.Revocable():
		return true, nil
	case s.Stage == CuttingOver:
		return false, tooLate(now, " The cutover has begun: use cancel to go back.")
	default:
		return false, tooLate(now, "")
	}
}

func (s State) takesCancel(now api.ImportStatus) (bool, *api.Error) {
	if s.Stage == Committing || s.Stage == Committed || s.Stage > Committed && now.Active == api.SideTarget {
		if s.NoSource {
			return false, api.Errorf(api.CodeRefused, "It is too late: the upload's commit has begun. If you do not want it, let it end, and delete the VMInstance and its VMDisks.")
		}
		return false, tooLate(now, " It has committed to the target: use rollback to go back.")
	}
	return s.Stage < GoingBack && s.Cancel == nil, nil
}

func (s State) takesAccept(now api.ImportStatus) (bool, *api.Error) {
	switch refusal := s.refuseUnlessCommitted(now); {
	case s.Accept != nil:
		return false, nil
	case s.Stage == CuttingOver && now.Error != nil && now.Error.Code == api.CodeSourceGone:
		return s.Cancel == nil, nil
	case refusal != nil:
		return false, refusal
	case !s.Started:
		return false, api.Errorf(api.CodeRefused, "The target has not been started yet.")
	case now.Error != nil && now.Error.Code == api.CodeSourceChanged:
		return false, api.Errorf(api.CodeRefused, "The source is running. Shut it down, or roll back.")
	}
	return true, nil
}

// refuseUnlessCommitted is nil for an import that has committed, and has been neither accepted nor told to roll back.
func (s State) refuseUnlessCommitted(now api.ImportStatus) *api.Error {
	switch {
	case s.Stage < Committed:
		return api.Errorf(api.CodeRefused, "The import has not committed yet: it is at %s. Use cancel to undo it.", now.Phase)
	case s.Stage > Committed || s.Rollback != nil || s.Accept != nil:
		return tooLate(now, " It is ending; after that, `vmferry rollback` works from its record.")
	}
	return nil
}

func tooLate(now api.ImportStatus, advice string) *api.Error {
	return api.Errorf(api.CodeRefused, "It is too late: the import is at %s.%s", now.Phase, advice)
}
