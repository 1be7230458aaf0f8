// Package upload makes a VMInstance of disk files. It has an import's record, status and handoff, and no source to look after.
package upload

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
	"github.com/vmferry/vmferry/workflows/settings"
	"github.com/vmferry/vmferry/workflows/status"
	"github.com/vmferry/vmferry/workflows/step"
	"github.com/vmferry/vmferry/workflows/target"
	"github.com/vmferry/vmferry/workflows/transfer"
)

var (
	stepPreflight = step.New(activities.PreflightUpload, step.Quick, api.CodeStepFailed, "Check readiness and take the record", "the readiness checks")
	stepChecksums = step.New(activities.NoteChecksums, step.Quick, api.CodeStepFailed, "Record the checksums", "the checksums to be recorded")
	stepCommit    = step.New(activities.CommitUpload, step.Quick, api.CodeStepFailed, "Commit to the target", "the commit")
)

// Workflows has the package's workflow as its method.
type Workflows struct{ settings.Worker }

// Upload waits for `vmferry upload`, which sends the bytes to the staged volumes and never through Temporal.
func (w Workflows) Upload(root workflow.Context, input json.RawMessage) (api.ImportStatus, error) {
	// A cancel, ours or Temporal's, ends the steps on forward. Undoing runs on ctx, which nothing ends.
	ctx, _ := workflow.NewDisconnectedContext(root)
	u, err := newRun(ctx, w.Worker)
	if err != nil {
		return api.ImportStatus{}, err
	}
	forward, _ := u.control.Interruptible(root)
	failure := u.readInput(ctx, input)
	err = u.listen(ctx)
	if err != nil {
		return api.ImportStatus{}, err
	}

	if failure == nil {
		failure = u.preflight(forward)
	}
	if failure == nil && u.tracker.AlreadyImported {
		u.record.Close(ctx, api.PhaseSucceeded, nil, u.tracker.Message)
		return u.tracker.Result()
	}
	if failure == nil {
		failure = step.InOrder(forward, u.receiveDisks, u.handOff)
	}
	// This is the last moment at which a cancel counts.
	u.control.Receive(ctx)
	if failure == nil {
		failure = u.commit(forward)
	}
	if failure != nil {
		undone := u.undo(ctx, failure)
		if undone {
			return u.tracker.Result()
		}
	}
	u.finish(ctx)
	return u.tracker.Result()
}

// run is one run of Upload.
type run struct {
	input   api.UploadInput
	engines engine.Set
	tracker *status.Tracker
	control *control.Control
	record  *lock.Record
	// driver is nil until preflight has passed.
	driver engine.ReceivingDriver
}

func newRun(ctx workflow.Context, worker settings.Worker) (*run, error) {
	recorded, err := worker.Record(ctx)
	if err != nil {
		return nil, err
	}
	tracker, err := status.New(ctx, worker.Timing, recorded.Searchable)
	if err != nil {
		return nil, err
	}
	// There is no shutdown to approve, so an upload starts at the stage that takes only a cancel.
	decisions := control.New(tracker, stage.CuttingOver)
	decisions.NoSource = true
	return &run{engines: worker.Engines, tracker: tracker, control: decisions, record: lock.New(ctx, tracker, decisions)}, nil
}

func (u *run) readInput(ctx workflow.Context, input json.RawMessage) (failure *api.Error) {
	u.input, failure = inbox.Read[api.UploadInput](input)
	if failure == nil {
		u.tracker.Begin(ctx, u.input.AsImport())
	}
	return failure
}

func (u *run) listen(ctx workflow.Context) error {
	err := workflow.SetQueryHandlerWithOptions(ctx, api.QueryUpload, func() (api.UploadState, error) {
		state := api.UploadState{Input: u.input}
		if u.driver != nil {
			state.Disks = u.driver.Receiving()
		}
		return state, nil
	}, workflow.QueryHandlerOptions{Description: "The files being uploaded, and the disks that wait for them."})
	if err != nil {
		return err
	}
	return u.control.Listen(ctx)
}

func (u *run) preflight(ctx workflow.Context) *api.Error {
	//workflowcheck:ignore it only hashes the input
	u.record.Ref.Record = activities.UploadRecord(u.input)
	checked, failure := stepPreflight.Run(ctx, u.tracker, activities.UploadPreflightInput{Ref: u.record.Ref, Input: u.input})
	if failure != nil {
		return failure
	}
	u.record.Held = !checked.Status.AlreadyImported
	u.tracker.Learn(checked.Status)
	u.tracker.Source.ID, u.tracker.AlreadyImported, u.tracker.Message = "", checked.Status.AlreadyImported, checked.Status.Message
	return nil
}

func (u *run) receiveDisks(ctx workflow.Context) *api.Error {
	disks, failure := u.openTransfer()
	if failure != nil {
		return failure
	}
	u.tracker.Enter(ctx, api.PhasePreparing)
	failure = disks.Prepare(ctx, false)
	if failure != nil {
		return failure
	}
	u.tracker.Enter(ctx, api.PhaseCopying)
	failure = u.driver.Copy(ctx)
	if failure != nil {
		return failure
	}
	var total int64
	for _, bytes := range u.input.DiskBytes {
		total += bytes
	}
	u.tracker.Progress = &api.Progress{Bytes: total, TotalBytes: total, Percent: 100}
	return stepChecksums.Do(ctx, u.tracker, activities.ChecksumsInput{Ref: u.record.Ref, Checksums: u.tracker.Checksums})
}

func (u *run) openTransfer() (*transfer.Transfer, *api.Error) {
	chosen, failure := u.engines.Find(engine.ForUploads)
	if failure != nil {
		return nil, failure
	}
	disks, failure := transfer.Open(chosen, u.tracker, u.record.Ref, u.input.AsImport(), nil)
	if failure != nil {
		return nil, failure
	}
	driver, receives := disks.Driver.(engine.ReceivingDriver)
	if !receives {
		return nil, api.Errorf(api.CodeInvalidInput, "This worker's engine %s cannot receive files. Use a released build of vmferry.", chosen.Name())
	}
	u.driver = driver
	return disks, nil
}

func (u *run) handOff(ctx workflow.Context) *api.Error {
	u.tracker.Enter(ctx, api.PhaseHandingOff)
	return target.HandOff(ctx, u.tracker, u.record.Ref)
}

func (u *run) commit(forward workflow.Context) *api.Error {
	if forward.Err() != nil {
		return step.Canceled()
	}
	u.control.Stage = stage.Committing
	ctx, _ := workflow.NewDisconnectedContext(forward)
	return stepCommit.Do(ctx, u.tracker, u.record.Ref)
}
