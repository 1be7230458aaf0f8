package starter

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/vmferry/vmferry/api"
)

// ErrQueued means that Temporal has a decision that holds something back, and that no answer has come. It is not lost: the
// workflow takes it before it stops a source, or says in its notices why not. errors.Is also finds ErrNoWorker in it.
var ErrQueued = fmt.Errorf("the decision is queued, and %w", ErrNoWorker)

// A hold waits queueAfter for a worker before it is queued, and then queuedPatience for one that is only slow.
const (
	queueAfter     = 4 * time.Second
	queuedPatience = 6 * time.Second
)

// HoldsBack reports whether a decision is one that is queued when no worker answers.
// One that lets something go ahead is not, since nobody knows when it would be taken.
func HoldsBack(name string) bool {
	switch name {
	case api.SignalWithdraw, api.SignalCancel, api.SignalPause, api.SignalDefer, api.SignalRollback:
		return true
	}
	return false
}

// Decide sends an open import one of the decisions named in package api, such as api.SignalCutover, and returns
// its answer. A refusal is an *api.Error. With no worker, a decision that HoldsBack returns ErrQueued.
func (c *Client) Decide(ctx context.Context, run Run, name string, d api.Decision) (status api.ImportStatus, err error) {
	err = request{client: c, run: run, name: name, decision: d, id: rand.Text()}.send(ctx, &status)
	return status, err
}

// DecideWave is Decide for a wave, which also takes api.SignalPause, api.SignalResume and api.SignalDefer.
func (c *Client) DecideWave(ctx context.Context, run Run, name string, d api.Decision) (status api.WaveStatus, err error) {
	err = request{client: c, run: run, name: name, decision: d, id: rand.Text()}.send(ctx, &status)
	return status, err
}

// request is one decision on its way. id lets it be sent again, and be taken once.
type request struct {
	client   *Client
	run      Run
	name, id string
	decision api.Decision
}

func (r request) send(ctx context.Context, status any) error {
	if HoldsBack(r.name) {
		return r.sendHold(ctx, status)
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	handle, err := r.update(ctx, answerTimeout)
	if err == nil {
		err = handle.Get(ctx, status)
	}
	if unanswered(err) && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%w; the %s may yet be taken when one starts, so check the status then", ErrNoWorker, r.name)
	}
	return r.explain(err)
}

// sendHold tries an update first, because only that can be refused. But Temporal keeps an update only once a worker has accepted it.
func (r request) sendHold(ctx context.Context, status any) error {
	handle, err := r.update(ctx, queueAfter)
	if err != nil && !hasEnded(err) {
		if err := r.queue(ctx); err != nil {
			return err
		}
		if handle, err = r.update(ctx, queuedPatience); err != nil {
			return ErrQueued
		}
	}
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		err = handle.Get(ctx, status)
	}
	if unanswered(err) {
		return ErrQueued
	}
	return r.explain(err)
}

// update returns once a worker has accepted or refused the decision.
func (r request) update(ctx context.Context, patience time.Duration) (client.WorkflowUpdateHandle, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// Naming the first run keeps a slow request from reaching a later import with the same id.
	return r.client.temporal.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		UpdateID: r.id, WorkflowID: r.run.WorkflowID, FirstExecutionRunID: r.run.RunID,
		UpdateName: r.name, Args: []any{r.decision}, WaitForStage: client.WorkflowUpdateStageAccepted,
	})
}

// queue sends the decision as a signal, which Temporal stores with no worker. A caller that has stopped waiting still means it.
func (r request) queue(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
	defer cancel()
	for {
		// A signal cannot name a first run, so it names the latest. If that has just continued as new, it looks again.
		d, err := r.client.describe(ctx, r.run.WorkflowID, "")
		if err == nil && (d == nil || !open(d) || r.run.RunID != "" && r.run.RunID != runOf(d).RunID) {
			return r.tooLate()
		}
		if err == nil {
			err = r.client.temporal.SignalWorkflow(ctx, r.run.WorkflowID, d.GetWorkflowExecutionInfo().GetExecution().GetRunId(), r.name, r.decision)
		}
		if err == nil {
			return nil
		}
		if !hasEnded(err) {
			return fmt.Errorf("the %s may NOT have reached Temporal, so send it again: %w", r.name, err)
		}
	}
}

func (r request) explain(err error) error {
	if hasEnded(err) {
		return r.tooLate()
	}
	return explain(err)
}

func (r request) tooLate() error {
	return api.Errorf(api.CodeRefused, "It is too late: %s has ended. To go back from what it has moved, run `vmferry rollback`.", r.run.WorkflowID)
}

func hasEnded(err error) bool {
	_, closed := errors.AsType[*serviceerror.NotFound](err)
	return closed
}

func unanswered(err error) bool {
	_, silent := errors.AsType[*client.WorkflowUpdateServiceTimeoutOrCanceledError](err)
	return silent
}
