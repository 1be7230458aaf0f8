package activities

import (
	"context"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/adapter/forklift"
	"github.com/vmferry/vmferry/internal/adapter/source"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/k8sclient"
)

// direction says whether a step may run once the import has turned back.
type direction bool

const (
	forward   direction = true
	eitherWay direction = false
)

// job is one execution of an activity.
type job struct {
	*Activities
	ref       Ref
	holder    record.Holder
	direction direction
	rec       *record.Record
	source    source.Source
	beat      atomic.Pointer[api.Heartbeat]
	// noSurplus is dropSurplus's.
	noSurplus bool
}

// execute runs do with heartbeats, through which cancellation arrives, and decides what its error means.
func execute[T any](ctx context.Context, a *Activities, ref Ref, do func(*job) (T, error)) (T, error) {
	info := activity.GetInfo(ctx)
	j := &job{Activities: a, ref: ref, holder: record.Holder{Namespace: info.Namespace, WorkflowID: info.WorkflowExecution.ID, FirstRunID: ref.Run}}
	j.beat.Store(&api.Heartbeat{})
	beating, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		ticker := time.NewTicker(min(time.Second, a.Timing.Heartbeat/8))
		defer ticker.Stop()
		for {
			select {
			case <-beating.Done():
				return
			case <-ticker.C:
				activity.RecordHeartbeat(ctx, j.beat.Load())
			}
		}
	}()
	result, err := do(j)
	return result, j.classify(ctx, err, int(info.Attempt))
}

// onRecord is execute for a step that needs the record held.
func onRecord[T any](ctx context.Context, a *Activities, ref Ref, d direction, do func(*job) (T, error)) (T, error) {
	return execute(ctx, a, ref, func(j *job) (result T, err error) {
		j.direction = d
		if j.rec, err = a.records().Get(ctx, ref.Record); err != nil {
			return result, err
		}
		if err = j.mayAct(j.rec); err != nil {
			return result, err
		}
		return do(j)
	})
}

// act is onRecord for a step with no result.
func act(ctx context.Context, a *Activities, ref Ref, d direction, do func(*job) error) error {
	_, err := onRecord(ctx, a, ref, d, func(j *job) (struct{}, error) { return struct{}{}, do(j) })
	return err
}

var errGoingBack = api.Errorf(api.CodeCanceled, "The import is going back to the source.")

func (j *job) mayAct(rec *record.Record) error {
	switch {
	case rec == nil || !rec.HeldBy(j.holder):
		return api.Errorf(api.CodeRecordLost,
			"Record %s/%s was deleted or taken over, so this run may change nothing more. Restore the record; or check by hand which copy runs, and terminate this run.", j.Namespace, j.ref.Record)
	case j.direction == forward && rec.GoingBack:
		return errGoingBack
	}
	return nil
}

// update changes the record by compare-and-swap, if this run may still act on it.
func (j *job) update(ctx context.Context, change func(*record.Record)) error {
	next, err := j.records().Swap(ctx, j.ref.Record, func(rec *record.Record) (*record.Record, error) {
		if err := j.mayAct(rec); err != nil {
			return nil, err
		}
		change(rec)
		return rec, nil
	})
	if err == nil {
		j.rec = next
	}
	return err
}

// login reads a source afresh, so that a corrected password takes effect at once.
func (j *job) login(ctx context.Context, name string) (vcenter *vsphere.VCenter, uuid string, err error) {
	found, err := j.sources().Get(ctx, name)
	if err != nil {
		return nil, "", err
	}
	j.source = found
	if err := found.Validate(); err != nil {
		return nil, "", err
	}
	vcenter = j.VCenters.VCenter(ctx, name, vsphere.Login{
		URL: found.URL, User: found.User, Password: found.Password, CA: found.CA, Insecure: found.Insecure,
	})
	uuid, err = vcenter.UUID(ctx)
	return vcenter, uuid, err
}

// vcenter returns the record's vCenter. The same VM id means another VM in any other.
func (j *job) vcenter(ctx context.Context) (*vsphere.VCenter, error) {
	if j.rec.Transfer.IsUpload() {
		return nil, api.Errorf(api.CodeRefused, "%s is an upload, which has no source VM to go back to. Halt or delete its VMInstance yourself.", j.rec.ID)
	}
	vcenter, uuid, err := j.login(ctx, j.rec.Input.Source)
	if err == nil && uuid != j.rec.VCenterUUID {
		return nil, api.Errorf(api.CodeSourceInvalid, "Source %q now points at another vCenter than the one this import began with. Point it back.", j.source.Name)
	}
	return vcenter, err
}

// liveVM reads the source VM as it is now.
func (j *job) liveVM(ctx context.Context) (machine.VM, error) {
	vcenter, err := j.vcenter(ctx)
	if err != nil {
		return machine.VM{}, err
	}
	vm, err := vcenter.Describe(ctx, j.rec.VM.ID)
	vm.Path = j.rec.VM.Path
	return vm, err
}

func (j *job) power(ctx context.Context) (*vsphere.VCenter, machine.Power, error) {
	if j.rec.Transfer.IsUpload() {
		return nil, machine.PoweredOff, nil // files do not run
	}
	vcenter, err := j.vcenter(ctx)
	if err != nil {
		return nil, "", err
	}
	power, err := vcenter.Power(ctx, j.rec.VM.ID)
	return vcenter, power, err
}

func (j *job) owner() k8sclient.Owner { return k8sclient.Owner(j.rec.Key) }

func (j *job) attempt(number int) forklift.Attempt {
	return forklift.Attempt{Owner: j.owner(), Number: number}
}

func (j *job) target() cozystack.Target {
	return cozystack.Target{Kube: j.Kube, Target: j.rec.Target, Owner: j.owner(), ImportID: j.rec.ID}
}
