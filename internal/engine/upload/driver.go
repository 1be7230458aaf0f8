package upload

import (
	"encoding/json"
	"slices"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/workflows/inbox"
	"github.com/vmferry/vmferry/workflows/step"
)

// stepAwaitBytes stands for `vmferry upload`. Its heartbeats go to this activity, so days of them add nothing to the history.
var stepAwaitBytes = step.Step[activities.Ref, activities.None]{
	Activity: activities.AwaitUpload, ActivityID: api.UploadActivityID, Policy: step.External, Code: api.CodeTransferFailed, Summary: "Wait for the bytes",
}

// NewDriver implements engine.WorkflowSide.
func (Engine) NewDriver(job engine.Job) engine.Driver { return &driver{Job: job} }

type driver struct {
	engine.Job
	disks     []api.UploadDisk
	receiving bool
}

var _ engine.ReceivingDriver = (*driver)(nil)

func (d *driver) Prepare(ctx workflow.Context, _ bool) (string, *api.Error) {
	prepared, failure := engine.PrepareDisks.Run(ctx, d.Status, d.Ref)
	d.disks = prepared.Disks
	return prepared.CopyKey, failure
}

func (d *driver) Validate(ctx workflow.Context) *api.Error {
	return engine.PrepareDisks.Do(ctx, d.Status, d.Ref)
}

func (d *driver) Receiving() []api.UploadDisk {
	if !d.receiving {
		return nil
	}
	return d.disks
}

// Copy waits until the sender is done, and notes the checksum of each disk as the sender vouches for it.
func (d *driver) Copy(ctx workflow.Context) *api.Error {
	d.receiving = true
	defer func() { d.receiving = false }()
	d.Status.WaitFor(ctx, "`vmferry upload` to send the disks")
	sending := stepAwaitBytes.Start(ctx, d.Status, d.Ref)
	sent := workflow.GetSignalChannelWithOptions(ctx, api.SignalSent, workflow.SignalChannelOptions{Description: "Vouch for a disk. Only `vmferry upload` sends it."})
	for sent.Len() > 0 || !sending.IsReady() {
		var document json.RawMessage
		received := sent.ReceiveAsync(&document)
		if received {
			d.noteChecksum(ctx, document)
			continue
		}
		err := workflow.Await(ctx, func() bool { return sent.Len() > 0 || sending.IsReady() })
		if err != nil {
			break
		}
	}
	if ctx.Err() != nil {
		return step.Canceled()
	}
	err := sending.Untyped.Get(ctx, nil)
	if temporal.IsTimeoutError(err) {
		return api.Errorf(api.CodeUploadAbandoned, "Nothing was heard from `vmferry upload` for %s. Run it again, from the start.", d.Status.Timing().Abandon)
	}
	_, failure := sending.Get(ctx)
	return failure
}

func (d *driver) noteChecksum(ctx workflow.Context, document json.RawMessage) {
	sum, failure := inbox.Read[api.Checksum](document)
	at := slices.IndexFunc(d.disks, func(disk api.UploadDisk) bool { return disk.Name == sum.Disk })
	if failure != nil || at < 0 {
		d.Status.Notice(ctx, "A %s signal was ignored, because it is not the checksum of one of the disks.", api.SignalSent)
		return
	}
	d.disks[at].SHA256 = sum.SHA256
	var sums []api.Checksum
	for _, disk := range d.disks {
		if disk.SHA256 != "" {
			sums = append(sums, api.Checksum{Disk: disk.Name, SHA256: disk.SHA256})
		}
	}
	d.Status.ShowChecksums(ctx, sums)
}

// Discard keeps the staged volumes, which the next Prepare replaces if they no longer fit.
func (*driver) Discard(workflow.Context) *api.Error { return nil }

// State is nil, because an upload never continues as new.
func (*driver) State() any { return nil }
