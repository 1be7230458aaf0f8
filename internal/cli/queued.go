package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/starter"
)

// statusBefore reads the status that a decision is confirmed against. A hold must not wait for a worker
// to give that, so it gets only a moment, and known is false if that was not enough.
func statusBefore[T any](parent context.Context, c *starter.Client, run starter.Run, signal string, read func(context.Context, starter.Run) (T, error)) (status T, known bool, err error) {
	const moment = 2 * time.Second
	open, err := c.IsOpen(parent, run)
	if err != nil {
		return status, false, err
	}
	if !open || !starter.HoldsBack(signal) {
		status, err = read(parent, run)
		return status, true, err
	}
	ctx, stop := context.WithTimeout(parent, moment)
	defer stop()
	status, err = read(ctx, run)
	return status, err == nil, parent.Err()
}

// printQueued says that Temporal has a decision, and that nothing has followed from it yet.
func (a *app) printQueued(run starter.Run, signal string) error {
	message := fmt.Sprintf("The %s is queued: Temporal has it, and no worker has answered yet. ", signal)
	switch signal {
	case api.SignalCancel:
		message += "It holds every cutover that has not stopped a source yet. NOTHING IS UNDONE until a worker runs, so a source that is off stays off."
	case api.SignalRollback:
		message += "NOTHING GOES BACK until a worker runs."
	default:
		message += "It holds every cutover that has not stopped a source yet."
	}
	message += fmt.Sprintf(" If no worker runs, start one. Then see `vmferry status %s`: its notices say if the %s came too late or was refused.", text.Shell(run.WorkflowID), signal)
	if a.json() {
		return a.printJSON(queuedDocument{ID: run.WorkflowID, Queued: signal, Message: message})
	}
	return a.print(message)
}

// reportQueuedRollback fails, because a script must not go on as if the source ran again.
func (a *app) reportQueuedRollback(run starter.Run) error {
	return errors.Join(errReported, a.printQueued(run, api.SignalRollback))
}

// queueWaveRollback leaves a rollback to a wave that gave no status. The wave then also cancels what has not committed.
func (a *app) queueWaveRollback(ctx context.Context, c *starter.Client, run starter.Run, v *verb) error {
	if !v.yes {
		if err := a.confirm(ctx, fmt.Sprintf("Halt the targets of %s and go back to the sources?", asTyped(run, v.Decision))); err != nil {
			return err
		}
	}
	after, err := c.DecideWave(ctx, run, api.SignalRollback, v.Decision)
	if errors.Is(err, starter.ErrQueued) {
		return a.reportQueuedRollback(run)
	}
	if err != nil {
		return err
	}
	a.say("The wave has taken the rollback, which is not done yet. Follow it with `vmferry status %s --watch`.", text.Shell(run.WorkflowID))
	return errors.Join(errReported, a.printWave(after))
}

// asTyped is what a decision is about, for a question that has no status to go by.
func asTyped(run starter.Run, d api.Decision) string {
	switch {
	case d.App != "":
		return "app " + d.App
	case d.VM != "":
		return d.VM + ", with its app if it has one,"
	}
	return run.WorkflowID
}
