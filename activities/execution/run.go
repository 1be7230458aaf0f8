package execution

import (
	"context"
	"sync/atomic"

	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/source"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/record"
)

// Run is one execution of an activity.
type Run struct {
	*Worker
	// Holder is the workflow that it runs for.
	Holder record.Holder
	// Source is the vCenter that it last read the settings of.
	Source source.Source

	recordName string
	// hasRecord is true once there is an import to keep alive, for which a vCenter is worth waiting for.
	hasRecord bool
	beat      atomic.Pointer[api.Heartbeat]
}

func (w *Worker) newRun(holder record.Holder, recordName string) *Run {
	run := &Run{Worker: w, Holder: holder, recordName: recordName}
	run.beat.Store(&api.Heartbeat{})
	return run
}

// begin starts the heartbeats, through which a cancel arrives.
func (w *Worker) begin(ctx context.Context, ref activities.Ref, pulse Pulse) (*Run, context.CancelFunc) {
	info := activity.GetInfo(ctx)
	run := w.newRun(record.Holder{Namespace: info.Namespace, WorkflowID: info.WorkflowExecution.ID, FirstRunID: ref.Run}, ref.Record)
	beating, stop := context.WithCancel(ctx)
	go run.keepInTouch(beating, pulse)
	return run, stop
}

// Report changes what the next heartbeat says.
func (r *Run) Report(change func(*api.Heartbeat)) {
	beat := *r.beat.Load()
	change(&beat)
	r.beat.Store(&beat)
}

// Login reads a source afresh, so that a corrected password takes effect at once.
func (r *Run) Login(ctx context.Context, name string) (vcenter *vsphere.VCenter, uuid string, err error) {
	found, err := r.Sources().Get(ctx, name)
	if err != nil {
		return nil, "", err
	}
	r.Source = found
	if err := found.Validate(); err != nil {
		return nil, "", err
	}
	vcenter = r.VCenters.VCenter(ctx, name, vsphere.Login{
		URL: found.URL, User: found.User, Password: found.Password, CA: found.CA, Insecure: found.Insecure,
	})
	uuid, err = vcenter.UUID(ctx)
	return vcenter, uuid, err
}
