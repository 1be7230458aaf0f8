package workflows

import (
	"encoding/json"
	"fmt"
	"slices"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

// uploadRun is one execution of Upload. It shares an import's record, steps and status, and has no source to look after.
type uploadRun struct {
	*run
	upload api.UploadState
	// receiving is true while the disks wait for their bytes.
	receiving bool
}

// upload is the Upload workflow. The bytes go from `vmferry upload` to CDI, and never through Temporal.
func (w definitions) upload(root workflow.Context, input json.RawMessage) (api.ImportStatus, error) {
	ctx, _ := workflow.NewDisconnectedContext(root)
	r, err := w.newRun(ctx)
	if err != nil {
		return api.ImportStatus{}, err
	}
	u := &uploadRun{run: r}
	var forward workflow.Context
	forward, r.interrupt = workflow.WithCancel(root)
	// There is no cutover to approve, and so only a cancel is taken.
	r.stage = cuttingOver
	failure := u.readInput(ctx, input)
	if err := u.listen(ctx); err != nil {
		return api.ImportStatus{}, err
	}

	if failure == nil {
		failure = u.preflight(forward)
	}
	if failure == nil && r.Status.AlreadyImported {
		r.end(ctx, api.PhaseSucceeded, nil, r.Status.Message)
		return r.result()
	}
	if failure == nil {
		failure = u.receiveDisks(forward)
	}
	if failure == nil {
		failure = r.handOff(forward)
	}
	if r.receive(ctx); failure == nil && forward.Err() != nil {
		failure = canceled()
	}
	if failure == nil {
		r.stage = closing
		failure = r.do(ctx, stepCommitUpload, r.Ref, nil)
	}
	if failure == nil || !u.undo(ctx, failure) {
		u.finish(ctx)
	}
	return r.result()
}

func (u *uploadRun) readInput(ctx workflow.Context, input json.RawMessage) *api.Error {
	var in api.UploadInput
	if failure := read(input, &in); failure != nil {
		return failure
	}
	u.upload.Input, u.Input = in, in.AsImport()
	u.Status.Source, u.Status.Target = api.Source{Name: in.File}, api.Target{Namespace: in.Namespace, Name: in.Name}
	u.index(ctx)
	return nil
}

func (u *uploadRun) listen(ctx workflow.Context) error {
	if err := workflow.SetQueryHandlerWithOptions(ctx, api.QueryUpload, func() (api.UploadState, error) {
		if !u.receiving {
			return api.UploadState{Input: u.upload.Input}, nil
		}
		return u.upload, nil
	}, workflow.QueryHandlerOptions{Description: "The files being uploaded, and the disks that wait for them."}); err != nil {
		return err
	}
	return u.run.listen(ctx)
}

func (u *uploadRun) preflight(ctx workflow.Context) *api.Error {
	//workflowcheck:ignore it only hashes the input
	u.Ref.Record = activities.UploadRecord(u.upload.Input)
	var checked activities.Checked
	if failure := u.do(ctx, stepPreflightUpload, activities.UploadPreflightInput{Ref: u.Ref, Input: u.upload.Input}, &checked); failure != nil {
		return failure
	}
	u.learn(checked.Status)
	u.Status.Source.ID, u.held = "", !checked.Status.AlreadyImported
	u.Status.AlreadyImported, u.Status.Message = checked.Status.AlreadyImported, checked.Status.Message
	return nil
}

// receiveDisks waits for the sender. Its heartbeats go to an activity, so days of them add nothing to the history.
func (u *uploadRun) receiveDisks(ctx workflow.Context) *api.Error {
	u.enter(ctx, api.PhasePreparing)
	var prepared activities.Prepared
	if failure := u.do(ctx, stepPrepareDisks, u.Ref, &prepared); failure != nil {
		return failure
	}
	u.upload.Disks, u.receiving = prepared.Disks, true
	u.enter(ctx, api.PhaseCopying)
	u.waitFor(ctx, "`vmferry upload` to send the disks")
	sender := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		ActivityID: api.UploadActivityID, Summary: "Wait for the bytes", TaskQueue: activities.WaitQueue,
		StartToCloseTimeout: longestWait, HeartbeatTimeout: u.timing.Abandon, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	}), do.AwaitUpload, u.Ref)
	sent := workflow.GetSignalChannelWithOptions(ctx, api.SignalSent, workflow.SignalChannelOptions{Description: "Vouch for a disk. Only `vmferry upload` sends it."})
	for sent.Len() > 0 || !sender.IsReady() {
		var payload json.RawMessage
		if sent.ReceiveAsync(&payload) {
			u.noteSent(ctx, payload)
		} else if workflow.Await(ctx, func() bool { return sent.Len() > 0 || sender.IsReady() }) != nil {
			break
		}
	}
	u.receiving = false
	if failure := u.senderFailure(ctx, sender); failure != nil {
		return failure
	}
	var total int64
	for _, bytes := range u.upload.Input.DiskBytes {
		total += bytes
	}
	u.Status.Progress = &api.Progress{Bytes: total, TotalBytes: total, Percent: 100}
	return u.do(ctx, stepChecksums, activities.ChecksumsInput{Ref: u.Ref, Checksums: u.Status.Checksums}, nil)
}

func (u *uploadRun) senderFailure(ctx workflow.Context, sender workflow.Future) *api.Error {
	if ctx.Err() != nil {
		return canceled()
	}
	err := sender.Get(ctx, nil)
	if temporal.IsTimeoutError(err) {
		return api.Errorf(api.CodeUploadAbandoned, "Nothing was heard from `vmferry upload` for %s. Run it again, from the start.", u.timing.Abandon)
	}
	return step{summary: "Wait for the bytes", code: api.CodeTransferFailed}.failure(err)
}

func (u *uploadRun) noteSent(ctx workflow.Context, payload json.RawMessage) {
	var sum api.Checksum
	failure := read(payload, &sum)
	at := slices.IndexFunc(u.upload.Disks, func(disk api.UploadDisk) bool { return disk.Name == sum.Disk })
	if failure != nil || at < 0 {
		u.notice(ctx, "A %s signal was ignored, because it is not the checksum of one of the disks.", api.SignalSent)
		return
	}
	u.upload.Disks[at].SHA256, u.Status.Checksums = sum.SHA256, nil
	for _, disk := range u.upload.Disks {
		if disk.SHA256 != "" {
			u.Status.Checksums = append(u.Status.Checksums, api.Checksum{Disk: disk.Name, SHA256: disk.SHA256})
		}
	}
	u.show(ctx)
}

// undo removes what was made. It returns false, having done nothing, if the commit had landed after all.
func (u *uploadRun) undo(ctx workflow.Context, cause *api.Error) bool {
	outcome, turn := api.PhaseFailed, activities.GoBackInput{Ref: u.Ref, Who: api.Decision{Reason: string(cause.Code)}}
	if cause.Code == api.CodeCanceled {
		outcome, cause = api.PhaseCanceled, api.Errorf(api.CodeCanceled, "The upload was canceled.")
		if u.cancel != nil {
			turn.Who, cause = *u.cancel, api.Errorf(api.CodeCanceled, "The upload was canceled%s.", attribution(*u.cancel))
		}
	}
	u.stage = goingBack
	const unfinished = "The target never ran."
	var turned activities.WentBack
	if u.held {
		u.Status.Error = cause
		u.enter(ctx, api.PhaseRestoring)
		u.insist(ctx, stepTurnBack, turn, &turned, unfinished)
	} else if u.Ref.Record != "" {
		// A preflight that failed may have taken the record. At worst that is left for recover.
		_ = u.do(ctx, stepTurnBack.with(brief), turn, &turned)
		u.held = turned.Held
	}
	switch {
	case turned.Committed:
		return false
	case !u.held:
		u.end(ctx, outcome, cause, "Nothing was changed.")
	default:
		u.insist(ctx, stepDeleteTarget, u.Ref, nil, unfinished)
		u.Status.Checksums = nil
		u.end(ctx, outcome, cause, "Everything that the upload made has been removed.")
	}
	return true
}

// finish keeps the target whatever happens: with no source to go back to, there is nothing to hold for.
func (u *uploadRun) finish(ctx workflow.Context) {
	u.stage, u.Status.Active, u.Status.Error = closing, api.SideTarget, nil
	target := fmt.Sprintf("VMInstance %s/%s", u.Status.Target.Namespace, u.Status.Target.Name)
	if !u.upload.Input.Start {
		u.end(ctx, api.PhaseSucceeded, nil, target+" is halted. Once the VM that the files came from is off, start it by setting its runStrategy to Always.")
		return
	}
	u.enter(ctx, api.PhaseStarting)
	failure := u.do(ctx, stepStart, u.Ref, nil)
	var verified activities.Verified
	if failure == nil {
		u.enter(ctx, api.PhaseVerifying)
		if failure = u.do(ctx, stepVerify, activities.VerifyInput{Ref: u.Ref}, &verified); failure == nil {
			failure = verified.Failure
		}
	}
	if u.Status.Target.Node, u.Status.Target.Addresses = verified.Node, verified.Addresses; failure != nil {
		u.end(ctx, api.PhaseFailed, failure, target+" and its disks are kept.")
		return
	}
	u.end(ctx, api.PhaseSucceeded, nil, target+" is running.")
}
