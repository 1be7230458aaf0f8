package vmimport

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/workflows/slots"
	"github.com/vmferry/vmferry/workflows/status"
	"github.com/vmferry/vmferry/workflows/step"
	"github.com/vmferry/vmferry/workflows/transfer"
)

// mode is all that a cold import and a warm one do differently. Its methods are in the order in which a cutover uses them.
type mode interface {
	// prepare readies the transfer for the shutdown.
	prepare(ctx workflow.Context) *api.Error
	// awaitConsent returns once the source may be shut down, or with the transfer discarded and due to be prepared again.
	awaitConsent(ctx workflow.Context) *api.Error
	// patience is how long the transfer is kept while the import waits for slots. Zero is for ever.
	patience() time.Duration
	// recheck repeats the preflight, and discards a transfer that no longer fits the VM.
	recheck(ctx workflow.Context) *api.Error
	// afterDelay runs just before the shutdown, if hooks or an app may have let time pass since recheck.
	afterDelay(ctx workflow.Context) *api.Error
	// postpone takes a failure on the way to the shutdown, and returns true if the import is to wait for another try.
	postpone(ctx workflow.Context, failure *api.Error) bool
	// lastCopy copies the stopped source, and releases the slots.
	lastCopy(ctx workflow.Context) *api.Error
	// canStartOver reports whether a copy that has failed may be made again, and startOver gets ready for that.
	canStartOver() bool
	startOver(ctx workflow.Context)
	// reportCopied is called once the handoff has begun.
	reportCopied(ctx workflow.Context)
}

var stepRecheck = step.New(activities.Recheck, step.Quick, api.CodeStepFailed, "Check readiness again", "the last checks before the shutdown")

// copier is what both modes have.
type copier struct {
	tracker   *status.Tracker
	ref       activities.Ref
	transfer  *transfer.Transfer
	slots     *slots.Holder
	approvals *approvals
	waiter    waiter
}

// checkAgain runs the checks of preflight, and reports whether the transfer still fits the VM.
func (c copier) checkAgain(ctx workflow.Context, precopied bool) (fits bool, failure *api.Error) {
	checked, failure := stepRecheck.Run(ctx, c.tracker, activities.RecheckInput{Ref: c.ref, Precopied: precopied})
	if failure != nil {
		return false, failure
	}
	c.tracker.Learn(checked.Status)
	c.approvals.require(checked.Running)
	if checked.CopyKey != c.transfer.CopyKey {
		c.tracker.Notice(ctx, "The VM's disks, datastores or networks changed after it was planned, so it is planned again before the shutdown.")
		return false, nil
	}
	return true, nil
}

// copyAll runs a copy of all the VM's disks. If that succeeds it releases the slots, and tells the ledger how long it took.
func (c copier) copyAll(ctx workflow.Context, parts ...func(workflow.Context) *api.Error) *api.Error {
	began := workflow.Now(ctx)
	failure := step.InOrder(ctx, parts...)
	switch {
	case failure != nil:
	case c.transfer.Failures > 0:
		// This try may have found some disks done, so its time says nothing.
		c.slots.Release(ctx)
	default:
		c.slots.ReleaseTimed(ctx, workflow.Now(ctx).Sub(began))
	}
	return failure
}
