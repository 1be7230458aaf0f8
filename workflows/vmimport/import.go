// Package vmimport imports one VM, and takes such an import up again after its workflow has ended.
//
// ImportVM is the runbook. It hands each stretch to a type of its own: cutover (with its modes cold and warm) until
// the disks are copied, finisher after the commit, and wayBack to undo or roll back. Rollback and Recover use only the last two.
package vmimport

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/internal/rules/stage"
	"github.com/vmferry/vmferry/workflows/control"
	"github.com/vmferry/vmferry/workflows/inbox"
	"github.com/vmferry/vmferry/workflows/lock"
	"github.com/vmferry/vmferry/workflows/membership"
	"github.com/vmferry/vmferry/workflows/settings"
	"github.com/vmferry/vmferry/workflows/slots"
	"github.com/vmferry/vmferry/workflows/status"
	"github.com/vmferry/vmferry/workflows/step"
	"github.com/vmferry/vmferry/workflows/target"
	"github.com/vmferry/vmferry/workflows/transfer"
)

var (
	stepResolve   = step.New(activities.Resolve, step.Quick, api.CodeStepFailed, "Find the VM", "vCenter to find the VM")
	stepPreflight = step.New(activities.Preflight, step.Quick, api.CodeStepFailed, "Check readiness and take the record", "the readiness checks")
	stepCommit    = step.New(activities.Commit, step.Quick, api.CodeStepFailed, "Commit to the target", "the commit")
)

// Workflows has the package's workflows as its methods.
type Workflows struct{ settings.Worker }

// ImportVM imports one VM. saved is set only when it continues as new, and member only by a wave.
func (w Workflows) ImportVM(root workflow.Context, input, saved json.RawMessage, member *membership.Member) (api.ImportStatus, error) {
	// A cancel, ours or Temporal's, ends the steps on forward. Going back runs on ctx, which nothing ends.
	ctx, _ := workflow.NewDisconnectedContext(root)
	im, err := newImport(ctx, w.Worker)
	if err != nil {
		return api.ImportStatus{}, err
	}
	forward, _ := im.control.Interruptible(root)
	failure, err := im.open(ctx, input, saved, member)
	if err != nil {
		return api.ImportStatus{}, err
	}

	if failure == nil && !im.record.Held {
		failure = im.preflight(forward)
	}
	if failure == nil && im.tracker.AlreadyImported {
		im.record.Close(ctx, api.PhaseSucceeded, nil, im.tracker.Message)
		return im.tracker.Result()
	}
	if failure == nil {
		im.app.watch(ctx, im.control)
		failure = step.InOrder(forward,
			im.cutOver, // copy into staging, consent, shutdown, last copy
			im.handOff,
			im.commit,
		)
	}
	if failure == errHistoryFull {
		return im.tracker.ImportStatus, im.continueAsNew(ctx, input)
	}

	back := &wayBack{tracker: im.tracker, control: im.control, record: im.record, app: im.app, hooks: im.hooks(), releaseSlots: im.slots.Release, root: root}
	if failure != nil {
		undone := back.undo(ctx, failure)
		if undone {
			return im.tracker.Result()
		}
	}
	newFinisher(back, im.input).finish(ctx) // start, verify, clean up
	return im.tracker.Result()
}

// ResolveVM lets a client that can reach only Temporal learn a VM's id.
func (w Workflows) ResolveVM(ctx workflow.Context, input json.RawMessage) (api.Source, error) {
	ref, failure := inbox.Read[api.VMRef](input)
	if failure != nil {
		return api.Source{}, step.AsError(failure)
	}
	resolved, failure := stepResolve.Run(ctx, step.Silent(w.Timing), ref)
	return resolved.Source, step.AsError(failure)
}

// vmImport has the parts of one run of ImportVM. Its methods are the lines of the runbook.
type vmImport struct {
	input    api.ImportInput
	engines  engine.Set
	settings settings.Recorded

	tracker   *status.Tracker
	control   *control.Control
	record    *lock.Record
	approvals *approvals
	app       *app
	slots     *slots.Holder
	// transfer and mode are set once preflight has chosen the engine. saved is their state from the last run, if there was one.
	transfer *transfer.Transfer
	mode     mode
	saved    json.RawMessage
}

func (im *vmImport) preflight(ctx workflow.Context) *api.Error {
	vm, failure := im.resolve(ctx)
	if failure != nil {
		return failure
	}
	im.record.Ref.Record, im.tracker.Source = vm.Record, vm.Source
	in := activities.PreflightInput{Ref: im.record.Ref, Input: im.input, VM: vm, Wave: im.tracker.Wave, App: im.app.membership}
	checked, failure := stepPreflight.Run(ctx, im.tracker, in)
	if failure != nil {
		return failure
	}
	im.tracker.Learn(checked.Status)
	im.approvals.require(checked.Running)
	im.record.Held = !checked.Status.AlreadyImported
	if checked.Status.AlreadyImported {
		im.tracker.AlreadyImported, im.tracker.Message = true, checked.Status.Message
		im.approvals.replace(checked.Status.Approval)
	}
	return nil
}

func (im *vmImport) resolve(ctx workflow.Context) (activities.Resolved, *api.Error) {
	if wave := im.approvals.wave; wave != nil {
		return wave.vm, nil
	}
	return stepResolve.Run(ctx, im.tracker, api.VMRef{Source: im.input.Source, VM: im.input.VM})
}

// cutOver ends with the source off and its disks in the staged volumes.
func (im *vmImport) cutOver(ctx workflow.Context) *api.Error {
	cutover, failure := im.newCutover()
	if failure != nil {
		return failure
	}
	return cutover.run(ctx)
}

func (im *vmImport) handOff(ctx workflow.Context) *api.Error {
	im.tracker.Enter(ctx, api.PhaseHandingOff)
	im.mode.reportCopied(ctx)
	return target.HandOff(ctx, im.tracker, im.record.Ref)
}

// commit is the last moment at which a cancel counts.
func (im *vmImport) commit(forward workflow.Context) *api.Error {
	failure := im.app.meet(forward, activities.AllHandedOff)
	if failure != nil {
		return failure
	}
	ctx, _ := workflow.NewDisconnectedContext(forward)
	im.control.Receive(ctx)
	if forward.Err() != nil {
		return step.Canceled()
	}
	im.control.Stage = stage.Committing
	im.tracker.Enter(ctx, api.PhaseStarting)
	return stepCommit.Do(ctx, im.tracker, im.record.Ref)
}
