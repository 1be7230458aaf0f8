// Package starter starts, steers and watches imports and waves. It needs only a Temporal client.
//
// An error that the operator can act on is an *api.Error.
package starter

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/vmferry/vmferry/api"
)

// answerTimeout is how long a request waits for a worker.
const answerTimeout = 30 * time.Second

// ErrNoWorker means that Temporal answers and no vmferry worker does.
var ErrNoWorker = errors.New("no worker answers on task queue " + api.TaskQueue + ": start one with `vmferry worker`")

// Client controls imports.
type Client struct{ temporal client.Client }

// New returns a Client that uses a Temporal client, which the caller closes.
func New(temporal client.Client) *Client { return &Client{temporal: temporal} }

// Run is one workflow that works on an import or a wave.
type Run struct {
	WorkflowID string
	// RunID is the first run of the workflow's chain.
	RunID string
	// Wave is true of a workflow whose status is an api.WaveStatus.
	Wave bool
}

// ResolveVM finds a VM's id.
func (c *Client) ResolveVM(ctx context.Context, ref api.VMRef) (api.Source, error) {
	if failure := ref.Validate(); failure != nil {
		return api.Source{}, failure
	}
	return ask[api.Source](ctx, c, api.WorkflowResolveVM, summary("Find %s in %s", ref.VM, ref.Source), 3*answerTimeout, ref)
}

// ask runs a workflow that changes nothing, and returns its result.
func ask[T any](ctx context.Context, c *Client, workflow, summary string, limit time.Duration, input any) (result T, err error) {
	if err := c.checkWorker(ctx); err != nil {
		return result, err
	}
	run, err := c.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: strings.ToLower(workflow + "-" + rand.Text()), TaskQueue: api.TaskQueue, WorkflowExecutionTimeout: limit, StaticSummary: summary,
	}, workflow, input)
	if err == nil {
		err = run.Get(ctx, &result)
	}
	return result, explain(err)
}

// checkWorker gives a worker that is just starting a few seconds to appear.
func (c *Client) checkWorker(ctx context.Context) error {
	for range 20 {
		queue, err := c.temporal.DescribeTaskQueue(ctx, api.TaskQueue, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
		if err != nil || len(queue.GetPollers()) > 0 {
			return nil //nolint:nilerr // without the right to ask, the request itself will tell
		}
		if err := pause(ctx, 500*time.Millisecond); err != nil {
			return err
		}
	}
	return ErrNoWorker
}

// StartImport starts an import. id may be empty, for api.ImportID.
func (c *Client) StartImport(ctx context.Context, id string, in api.ImportInput) (Run, error) {
	if failure := in.Validate(); failure != nil {
		return Run{}, failure
	}
	vm, err := c.ResolveVM(ctx, api.VMRef{Source: in.Source, VM: in.VM})
	if err != nil {
		return Run{}, err
	}
	in.VM = vm.ID
	return c.start(ctx, cmp.Or(id, api.ImportID(in.Source, vm.ID)), summary("Import %s into %s", vm.Name, in.Namespace), api.WorkflowImportVM, in)
}

func (c *Client) start(ctx context.Context, id, summary, workflow string, input any) (Run, error) {
	run, err := c.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: id, TaskQueue: api.TaskQueue, StaticSummary: summary, WorkflowExecutionErrorWhenAlreadyStarted: true,
	}, workflow, input)
	if temporal.IsWorkflowExecutionAlreadyStartedError(err) {
		return Run{}, api.Errorf(api.CodeImportInProgress, "%s is already running. Follow it with `vmferry status %s --watch`.", id, id)
	}
	if err != nil {
		return Run{}, fmt.Errorf("start %s: %w", id, err)
	}
	return Run{WorkflowID: id, RunID: run.GetRunID(), Wave: isWave(workflow)}, nil
}

// summary fits Temporal's limit, and shows a name as code so that it is not read as Markdown.
func summary(format, name, place string) string {
	quoted := strconv.Quote(strings.ReplaceAll(fmt.Sprintf("%.40s", name), "`", "'"))
	return fmt.Sprintf(format, "`"+strings.ToValidUTF8(quoted[1:min(len(quoted)-1, 160)], "")+"`", place)
}

// Decide sends an open import one of the decisions named in package api, such
// as api.SignalCutover, and returns its answer. A refusal is an *api.Error.
func (c *Client) Decide(ctx context.Context, run Run, name string, d api.Decision) (api.ImportStatus, error) {
	return decide[api.ImportStatus](ctx, c, run, name, d)
}

func decide[T any](ctx context.Context, c *Client, run Run, name string, d api.Decision) (status T, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	// Naming the first run keeps a slow request from reaching a later import with the same id.
	handle, err := c.temporal.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID: run.WorkflowID, FirstExecutionRunID: run.RunID, UpdateName: name, Args: []any{d}, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = handle.Get(ctx, &status)
	}
	if _, closed := errors.AsType[*serviceerror.NotFound](err); closed {
		return status, api.Errorf(api.CodeRefused, "It is too late: %s has ended.", run.WorkflowID)
	}
	if _, silent := errors.AsType[*client.WorkflowUpdateServiceTimeoutOrCanceledError](err); silent && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return status, fmt.Errorf("%w; the %s may yet be taken when one starts, so check the status then", ErrNoWorker, name)
	}
	return status, explain(err)
}

// Rollback goes back to the source of an import that has committed, whether it
// is still open, has closed, or is no longer known to Temporal.
func (c *Client) Rollback(ctx context.Context, ref api.ImportRef) (Run, error) {
	if ref.ID != "" {
		if found, err := c.find(ctx, ref.ID); err != nil {
			return Run{}, err
		} else if found != nil && open(found) {
			_, err := c.Decide(ctx, runOf(found), api.SignalRollback, api.Decision{By: ref.By, Ticket: ref.Ticket, Reason: ref.Reason})
			return runOf(found), err
		}
	}
	return c.reopen(ctx, api.WorkflowRollback, ref)
}

// Recover finishes or undoes an import whose workflow was terminated.
func (c *Client) Recover(ctx context.Context, ref api.ImportRef) (Run, error) {
	return c.reopen(ctx, api.WorkflowRecover, ref)
}

func (c *Client) reopen(ctx context.Context, workflow string, ref api.ImportRef) (Run, error) {
	if failure := ref.Validate(); failure != nil {
		return Run{}, failure
	}
	id := ref.ID
	if id == "" {
		vm, err := c.ResolveVM(ctx, api.VMRef{Source: ref.Source, VM: ref.VM})
		if err != nil {
			return Run{}, err
		}
		id, ref.VM = api.ImportID(ref.Source, vm.ID), vm.ID
	} else if err := c.checkWorker(ctx); err != nil {
		return Run{}, err
	}
	return c.start(ctx, api.SequelID(workflow, id), summary(workflow+" %s%s", id, ""), workflow, ref)
}

// explain recovers the code and message that a workflow failed with.
func explain(err error) error {
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return &api.Error{Code: api.Code(cmp.Or(failed.Type(), string(api.CodeStepFailed))), Message: failed.Message()}
	}
	if temporal.IsTimeoutError(err) {
		return fmt.Errorf("%w, or it cannot reach the cluster: check its log", ErrNoWorker)
	}
	return err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
