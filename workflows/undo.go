package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

const (
	nothingChanged = "Nothing was changed, and the source is as it was."
	sourceMayBeOff = "The source may be off, and the target has not been started."
)

// undo takes back an import that has not committed: stop the transfer, restore
// power, then remove what was made. It returns false, having done nothing, if
// the commit had landed after all.
func (r *run) undo(ctx workflow.Context, cause *api.Error) bool {
	outcome, who := api.PhaseFailed, api.Decision{Reason: string(cause.Code)}
	if cause.Code == api.CodeCanceled {
		outcome = api.PhaseCanceled
		if r.cancel != nil {
			who, cause = *r.cancel, api.Errorf(api.CodeCanceled, "The import was canceled%s.", attribution(*r.cancel))
		}
	}
	r.stage = goingBack
	var turned activities.WentBack
	switch turn := (activities.GoBackInput{Ref: r.Ref, Who: who, Cause: cause.Code}); {
	case r.held:
		r.Status.Error = cause
		r.enter(ctx, api.PhaseRestoring)
		r.insist(ctx, stepTurnBack, turn, &turned, sourceMayBeOff)
	case r.Ref.Record != "":
		// A preflight that failed may have taken the record. At worst that is left for recover.
		_ = r.do(ctx, stepTurnBack.with(brief), turn, &turned)
		r.held = turned.Held
	}
	switch {
	case turned.Committed:
		return false
	case !r.held:
		r.end(ctx, outcome, cause, nothingChanged)
		return true
	}
	if turned.Abort != nil && cause.Code == api.CodeCanceled && r.cancel == nil {
		outcome, cause = blame(r.App.Name, turned.Abort.VM, turned.Abort.Code)
		r.Status.Error = cause
	}
	unstopped := r.do(ctx, stepStopTransfer, r.Ref, nil)
	r.releaseSlots(ctx, schedule.Sample{})
	// A guest that would not stop is still running, and is watched for a while. The later tiers need not wait for that.
	stillOn := turned.Begun && cause.Code == api.CodeShutdownFailed
	if stillOn {
		r.meetOrGoOn(ctx, activities.RunningAgain)
	}
	restored := r.restore(ctx, turned.Begun && !stillOn, sourceMayBeOff)
	r.afterRollback(ctx, turned.Begun)
	situation := describeSource(restored) + " The target never ran."
	r.insist(ctx, stepDeleteTransfer, r.Ref, nil, situation)
	if unstopped != nil {
		// Forklift was slow to stop, and a cold Migration shuts down a source that it finds on.
		r.insist(ctx, stepRestore, r.Ref, nil, sourceMayBeOff)
	}
	r.insist(ctx, stepDeleteTarget, r.Ref, nil, situation)
	r.end(ctx, outcome, cause, describeSource(restored)+" Everything that the import made has been removed.")
	return true
}

// restore puts the source's power back, inTurn with its app's other tiers or at once.
func (r *run) restore(ctx workflow.Context, inTurn bool, situation string) (restored activities.Restored) {
	if inTurn {
		r.meetOrGoOn(ctx, activities.TurnToRestore)
	}
	r.insist(ctx, stepRestore, r.Ref, &restored, situation)
	if inTurn {
		r.meetOrGoOn(ctx, activities.RunningAgain)
	}
	return restored
}

func describeSource(restored activities.Restored) string {
	switch {
	case !restored.Touched:
		return "The source was never shut down."
	case restored.Running:
		return "The source is running."
	default:
		return "The source is off, as the import found it."
	}
}

func (r *run) beginRollback(ctx workflow.Context) *api.Error {
	in := activities.GoBackInput{Ref: r.Ref, Who: *r.rollback}
	if r.rollbackRefusal = r.do(ctx, stepBeginRollback, in, nil); r.rollbackRefusal != nil && r.appRollback != nil {
		r.insist(ctx, stepBeginRollback, in, nil, "Its app is going back, and its target has not been halted yet.")
		r.rollbackRefusal = nil
	} else if r.rollbackRefusal != nil {
		r.rollback = nil
	}
	return r.rollbackRefusal
}

// rollBack goes back from a committed import: halt the target, flip the record,
// restore the source. cause is the failed verification that led here, if any.
func (r *run) rollBack(ctx workflow.Context, cause *api.Error) {
	if cause != nil && cause.Code == api.CodeCanceled {
		cause = nil
	}
	r.stage, r.Status.Error = goingBack, cause
	r.enter(ctx, api.PhaseRestoring)
	r.meetOrGoOn(ctx, activities.TurnToHalt)
	r.insist(ctx, stepHaltTarget, r.Ref, nil, "The target may be running, so the source stays off.")
	r.Status.Active, r.Status.Target.Node, r.Status.Target.Addresses = api.SideSource, "", nil
	if r.App != nil {
		r.insist(ctx, meetings[activities.AllHalted], activities.MeetInput{Ref: r.Ref, Meeting: activities.AllHalted}, nil,
			"The target is halted. Part of the app may still run on its targets, so the source stays off.")
	}
	restored := r.restore(ctx, true, "The target is halted, and the source may be off.")
	r.afterRollback(ctx, true)
	situation := fmt.Sprintf("Rolled back. %s VMInstance %s/%s is halted and its disks are kept: writes made since the cutover are only there. "+
		"To import the VM again, choose another name, or delete that VMInstance and its VMDisks first.",
		describeSource(restored), r.Status.Target.Namespace, r.Status.Target.Name)
	r.insist(ctx, stepDeleteTransfer, r.Ref, nil, situation)
	r.end(ctx, api.PhaseRolledBack, cause, situation)
}
