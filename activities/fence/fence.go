// Package fence keeps the source of a started target off the network, and lifts that, with any quarantine, for a rollback.
//
// Both read the VM's settings, then write the record, and then change the VM at the version that they read. So an
// attempt that has been overtaken is refused, by the record or by vCenter.
package fence

import (
	"context"
	"errors"
	"fmt"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/guard"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/view/text"
)

// Register adds the package's activity.
func Register(r *execution.Registry) {
	execution.DefineOnRecord(r, activities.FenceSource, execution.Forward, fenceSource)
}

// fenceSource tries for a bounded time, and returns a failure as its result: the import is good without a fence.
func fenceSource(ctx context.Context, imp *execution.Import, _ activities.Ref) (activities.Fenced, error) {
	if imp.Record.Transfer.IsUpload() {
		return activities.Fenced{}, nil
	}
	if imp.Record.Active != api.SideTarget {
		return activities.Fenced{Failure: "The record says that the source is the active copy."}, nil
	}
	limited, stop := context.WithTimeout(ctx, imp.Timing.Step)
	defer stop()
	last := errors.New("vCenter does not answer")
	err := imp.Wait(limited, execution.Deadline{Every: 5 * imp.Timing.Retry}, func() (string, error) {
		err := ensure(limited, imp)
		if err != nil && limited.Err() == nil {
			last = err
		}
		return "", err
	})
	coded, isCoded := errors.AsType[*api.Error](err)
	failure := fmt.Sprintf("For %s: %v.", imp.Timing.Step, last)
	switch {
	case err == nil:
		return activities.Fenced{Set: true}, imp.Update(ctx, (*record.Record).NoteFenced)
	case ctx.Err() != nil:
		return activities.Fenced{}, err
	case guard.IsGone(err):
		return activities.Fenced{}, imp.Update(ctx, func(rec *record.Record) { rec.Fence.Failure = "" })
	case isCoded:
		failure = coded.Message
	}
	failure = imp.Scrub(failure)
	return activities.Fenced{Failure: failure}, imp.Update(ctx, func(rec *record.Record) { rec.NoteNotFenced(failure) })
}

func ensure(ctx context.Context, imp *execution.Import) error {
	vcenter, settings, err := read(ctx, imp)
	switch {
	case err != nil:
		return err
	case settings.InstanceUUID != imp.Record.VM.InstanceUUID:
		return api.Errorf(api.CodeSourceChanged, "%s has become another VM. Look at it in vCenter.", imp.Record.VM.ID)
	case settings.Power != machine.PoweredOff && !imp.Record.Fence.SetAt.IsZero():
		return nil // it was started behind its fence
	case settings.Power != machine.PoweredOff:
		return api.Errorf(api.CodeSourceChanged, "Someone has powered it on, and vmferry disconnects no VM that runs.")
	}
	planned, err := Plan(ctx, vcenter, settings, imp.Record)
	if err != nil {
		return err
	}
	if err := vcenter.CheckFencePrivileges(ctx, settings, planned); err != nil {
		return err
	}
	if err := imp.Update(ctx, func(rec *record.Record) { rec.Fence.Fence = rec.Fence.With(planned) }); err != nil {
		return err
	}
	return vcenter.EnsureFence(ctx, settings, imp.Record.Fence.Fence, Notice(imp.Record))
}

func read(ctx context.Context, imp *execution.Import) (*vsphere.VCenter, vsphere.Settings, error) {
	vcenter, err := imp.VCenter(ctx)
	if err != nil {
		return nil, vsphere.Settings{}, err
	}
	settings, err := vcenter.Settings(ctx, imp.Record.VM.ID)
	return vcenter, settings, err
}

// Plan returns the fence of a record's source, with all that an earlier one has turned off.
func Plan(ctx context.Context, vcenter *vsphere.VCenter, settings vsphere.Settings, rec *record.Record) (machine.Fence, error) {
	return vcenter.PlanFence(ctx, settings, machine.Fence{Import: rec.Key}.With(rec.Fenced()))
}

// Notice tells someone who looks at the source in vCenter why it is fenced, and how to go back.
func Notice(rec *record.Record) string {
	return fmt.Sprintf("Keep it off: it has moved to VMInstance %s/%s. To go back, run: vmferry rollback %s", rec.Target.Namespace, rec.Target.Name, text.Shell(rec.ID))
}
