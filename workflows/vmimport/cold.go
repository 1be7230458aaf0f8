package vmimport

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/wave/schedule"
	"github.com/vmferry/vmferry/workflows/membership"
)

// cold is the mode of an import that copies nothing until the source is off.
type cold struct {
	copier
	// idleLimit is how long a prepared transfer may stand unused, since it can put a steady load on vCenter.
	idleLimit time.Duration
}

func (c cold) prepare(ctx workflow.Context) *api.Error { return c.transfer.Prepare(ctx, false) }

// awaitConsent discards the transfer during a long wait, and returns in time to prepare another for an approved moment.
func (c cold) awaitConsent(ctx workflow.Context) *api.Error {
	idleAt, lead := workflow.Now(ctx).Add(c.idleLimit), c.idleLimit/3
	for {
		allowed := c.approvals.check(ctx)
		if allowed {
			return nil
		}
		now, approval := workflow.Now(ctx), c.approvals.consent.Approval
		soon := approval != nil && !now.Before(approval.At.Add(-lead))
		var failure *api.Error
		switch prepared := c.transfer.Prepared(); {
		case !prepared && soon:
			return nil
		case !prepared && approval != nil:
			failure = c.waiter.wait(ctx, schedule.Cutover, wakeUp{at: approval.At.Add(-lead)})
		case !prepared || soon:
			failure = c.waiter.wait(ctx, schedule.Cutover, wakeUp{})
		case now.Before(idleAt):
			failure = c.waiter.wait(ctx, schedule.Cutover, wakeUp{at: idleAt})
		default:
			failure = c.transfer.Discard(ctx)
		}
		if failure != nil {
			return failure
		}
	}
}

func (c cold) patience() time.Duration {
	if !c.transfer.Prepared() {
		return 0
	}
	return c.idleLimit
}

func (c cold) recheck(ctx workflow.Context) *api.Error {
	fits, failure := c.checkAgain(ctx, false)
	switch {
	case failure != nil:
		return failure
	case !fits:
		return c.transfer.Discard(ctx)
	case c.tracker.Phase == api.PhaseAwaitingCutover:
		// The import has waited since the transfer was prepared.
		return c.transfer.Driver.Validate(ctx)
	}
	return nil
}

func (cold) afterDelay(workflow.Context) *api.Error { return nil }

// postpone never does, because a cold import has no copy to lose.
func (cold) postpone(workflow.Context, *api.Error) bool { return false }

func (c cold) lastCopy(ctx workflow.Context) *api.Error {
	return c.copyAll(ctx, c.prepareIfDiscarded, c.transfer.Driver.Copy)
}

func (c cold) prepareIfDiscarded(ctx workflow.Context) *api.Error {
	if c.transfer.Prepared() {
		return nil
	}
	return c.transfer.Prepare(ctx, true)
}

func (cold) canStartOver() bool { return true }

// startOver leaves the source off.
func (cold) startOver(workflow.Context) {}

// reportCopied lets the import's wave give the host to the next VM.
func (c cold) reportCopied(ctx workflow.Context) {
	if c.approvals.wave != nil {
		membership.Report{}.Send(ctx, c.tracker.ImportStatus)
	}
}
