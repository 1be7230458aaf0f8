package control

import (
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/stage"
	"github.com/vmferry/vmferry/workflows/inbox"
)

// answerShutdown tells the step that is about to stop the source whether it still may.
func (c *Control) answerShutdown(ctx workflow.Context) error {
	heldBack := func(string) (bool, error) { return c.heldBack(), nil }
	return workflow.SetQueryHandlerWithOptions(ctx, activities.QueryHeldBack, heldBack, workflow.QueryHandlerOptions{Description: "Asked by the shutdown."})
}

func (c *Control) heldBack() bool {
	return c.interruptible.Err() != nil || c.lateWithdrawal != nil || c.Approvals.Withdrawn()
}

// ExpectShutdown moves to stage.CuttingOver. Until SettleShutdown nobody here knows whether a source has been asked
// to stop, so a withdrawal is kept for the shutdown to find, and its answer waits.
func (c *Control) ExpectShutdown() {
	c.Stage, c.shutdownExpected = stage.CuttingOver, true
}

// SettleShutdown follows ExpectShutdown. A withdrawal that came meanwhile is refused if the shutdown was requested, and returned if not.
func (c *Control) SettleShutdown(ctx workflow.Context, requested bool) (withdrawal *api.Decision) {
	withdrawal, c.lateWithdrawal, c.shutdownExpected, c.withdrawalRefusal = c.lateWithdrawal, nil, false, nil
	if withdrawal == nil || !requested {
		return withdrawal
	}
	_, c.withdrawalRefusal = c.Takes(api.SignalWithdraw, c.tracker.ImportStatus)
	c.tracker.Notice(ctx, "The withdrawal%s was not followed. %s", inbox.Attribution(api.Decision{By: withdrawal.By, Ticket: withdrawal.Ticket}), c.withdrawalRefusal.Message)
	return nil
}

func (c *Control) withdrawLate(ctx workflow.Context, d api.Decision) {
	if c.holdsWin.Applies(ctx) {
		c.lateWithdrawal = &d
	}
}

func (c *Control) answerWithdrawal(ctx workflow.Context) *api.Error {
	if c.lateWithdrawal == nil {
		return nil
	}
	// Nothing cancels this wait.
	_ = workflow.Await(ctx, func() bool { return c.lateWithdrawal == nil })
	return c.withdrawalRefusal
}
