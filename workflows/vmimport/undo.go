package vmimport

import (
	"cmp"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/stage"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/workflows/control"
	"github.com/vmferry/vmferry/workflows/inbox"
	"github.com/vmferry/vmferry/workflows/lock"
	"github.com/vmferry/vmferry/workflows/membership"
	"github.com/vmferry/vmferry/workflows/status"
	"github.com/vmferry/vmferry/workflows/step"
	"github.com/vmferry/vmferry/workflows/target"
	"github.com/vmferry/vmferry/workflows/transfer"
)

var (
	stepRestore       = step.New(activities.RestoreSource, step.Converging, api.CodeRestoreFailed, "Restore the source's power", "the source's power to settle and be restored")
	stepBeginRollback = step.New(activities.BeginRollback, step.Quick, api.CodeSourceUnreachable, "Confirm the source and begin the rollback", "vCenter to confirm the source")
)

const sourceMayBeOff = "The source may be off, and the target has not been started."

// wayBack returns to the source: by undo before the commit, and by rollBack after it. It works from the record, and needs no engine's driver.
type wayBack struct {
	tracker *status.Tracker
	control *control.Control
	record  *lock.Record
	app     *app
	hooks   hooks
	// releaseSlots is nil in a run that never asked for any. Closing the record releases those of an earlier run.
	releaseSlots func(workflow.Context)
	// root is ended by Temporal's cancel, if the workflow takes that.
	root workflow.Context
	// sourceGone is true once the import has gone on without a source.
	sourceGone bool
}

// undo stops the transfer, restores power, and then removes what was made. It returns false, having done nothing, if the commit had landed after all.
func (b *wayBack) undo(ctx workflow.Context, cause *api.Error) (undone bool) {
	ref := b.record.Ref
	found, outcome, cause := b.turnBack(ctx, cause, false)
	if found.SourceGone != "" {
		cause = b.offerOnlyCopy(ctx, found.SourceGone)
		if cause == nil {
			return false
		}
		found, outcome, cause = b.turnBack(ctx, cause, true)
	}
	switch {
	case found.Committed:
		return false
	case !b.record.Held:
		b.record.Close(ctx, outcome, cause, status.NothingChanged)
		return true
	case found.Abort != nil && b.app.exists() && cause.Code == api.CodeCanceled && b.control.Cancel == nil:
		outcome, cause = membership.AbortOutcome(b.app.membership.Name, *found.Abort)
		b.tracker.Error = cause
	}
	stopFailure := transfer.Stop.Do(ctx, b.tracker, ref)
	if b.releaseSlots != nil {
		b.releaseSlots(ctx)
	}
	// A guest that would not stop is still running, and is watched for a while. The later tiers need not wait for that.
	stillOn := found.Begun && cause.Code == api.CodeShutdownFailed
	if stillOn {
		b.app.meetOrGoOn(ctx, activities.RunningAgain)
	}
	source := b.restore(ctx, found.Begun && !stillOn, sourceMayBeOff)
	b.hooks.afterRollback(ctx, found.Begun)
	situation := source + " The import did not start the target."
	status.Insist(ctx, b.tracker, transfer.Delete, ref, situation)
	if stopFailure != nil {
		// The engine was slow to stop, and a cold copy may shut down a source that it finds on.
		status.Insist(ctx, b.tracker, stepRestore, ref, sourceMayBeOff)
	}
	deleted := status.Insist(ctx, b.tracker, target.Delete, ref, situation)
	b.record.Close(ctx, outcome, cause, source+" "+cmp.Or(deleted.Kept, "Everything that the import made has been removed."))
	return true
}

// turnBack marks the record. It also returns the outcome that a failure leads to, and that failure with the name of whoever canceled.
func (b *wayBack) turnBack(ctx workflow.Context, failure *api.Error, offered bool) (found activities.WentBack, outcome api.Phase, cause *api.Error) {
	in := activities.GoBackInput{
		Ref: b.record.Ref, Who: api.Decision{Reason: string(failure.Code)}, Cause: failure.Code,
		CuttingOver: b.control.Stage == stage.CuttingOver || b.control.Stage == stage.Committing, Offered: offered,
	}
	outcome, cause = api.PhaseFailed, failure
	if failure.Code == api.CodeCanceled {
		outcome = api.PhaseCanceled
		if cancel := b.control.Cancel; cancel != nil {
			in.Who, cause = *cancel, api.Errorf(api.CodeCanceled, "The import was canceled%s.", inbox.Attribution(*cancel))
		}
	}
	return b.record.TurnBack(ctx, in, cause, sourceMayBeOff), outcome, cause
}

// restore puts the source's power back, in the order of its app's tiers or at once. It returns a sentence that says how the source is now.
func (b *wayBack) restore(ctx workflow.Context, inOrder bool, situation string) string {
	if inOrder {
		b.app.meetOrGoOn(ctx, activities.TurnToRestore)
	}
	restored := status.Insist(ctx, b.tracker, stepRestore, b.record.Ref, situation)
	if inOrder {
		b.app.meetOrGoOn(ctx, activities.RunningAgain)
	}
	switch {
	case restored.Unexpected != "":
		return restored.Unexpected
	case !restored.Touched:
		return "The source was never shut down."
	case restored.Running:
		return "The source is running."
	default:
		return "The source is off, as the import found it."
	}
}

// beginRollback marks the record for the rollback that was decided, if there is a source to go back to.
func (b *wayBack) beginRollback(ctx workflow.Context) (refusal *api.Error) {
	in := activities.GoBackInput{Ref: b.record.Ref, Who: *b.control.Rollback}
	refusal = stepBeginRollback.Do(ctx, b.tracker, in)
	switch {
	case refusal == nil:
		return nil
	case b.app.rollingBack:
		status.Insist(ctx, b.tracker, stepBeginRollback, in, "Its app is going back, and its target has not been halted yet.")
		return nil
	}
	b.control.RefuseRollback(refusal)
	return refusal
}

// rollBack halts the target, makes the source the active copy and restores it. cause is the failed verification that led here, if any.
func (b *wayBack) rollBack(ctx workflow.Context, cause *api.Error) {
	if cause != nil && cause.Code == api.CodeCanceled {
		cause = nil
	}
	b.control.Stage, b.tracker.Error = stage.GoingBack, cause
	b.tracker.Enter(ctx, api.PhaseRestoring)
	b.app.meetOrGoOn(ctx, activities.TurnToHalt)
	status.Insist(ctx, b.tracker, target.Halt, b.record.Ref, "The target may be running, so the source stays off.")
	b.tracker.Active, b.tracker.Target.Node, b.tracker.Target.Addresses = api.SideSource, "", nil
	b.app.mustMeet(ctx, activities.AllHalted, "The target is halted. Part of the app may still run on its targets, so the source stays off.")
	source := b.restore(ctx, true, "The target is halted, and the source may be off.")
	b.hooks.afterRollback(ctx, true)
	situation := fmt.Sprintf("Rolled back. %s VMInstance %s/%s is halted and its disks are kept: writes made since the cutover are only there. "+
		"`vmferry retry %s` imports the VM again, and keeps those disks. No wave takes it until then, or until `vmferry release`.",
		source, b.tracker.Target.Namespace, b.tracker.Target.Name, text.Shell(b.tracker.ID))
	status.Insist(ctx, b.tracker, transfer.Delete, b.record.Ref, situation)
	b.record.Close(ctx, api.PhaseRolledBack, cause, situation)
}
