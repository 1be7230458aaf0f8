package retire

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/view/text"
)

// quarantineSource renames and annotates the source, and disconnects its adapters.
// If it is then to be destroyed, a refusal of that comes first.
func quarantineSource(ctx context.Context, imp *execution.Import, in activities.RetireInput) error {
	if err := settleDestroy(ctx, imp, in); err != nil || imp.Record.Retirement.Doomed() {
		return err
	}
	if err := checkAppStays(ctx, imp); err != nil {
		return err
	}
	vcenter, err := imp.VCenter(ctx)
	if err != nil {
		return err
	}
	// Read before the checks and the record's write, so that whatever changes the VM after them voids the quarantine.
	settings, err := vcenter.Settings(ctx, imp.Record.VM.ID)
	if err != nil {
		return err
	}
	if err := checkRetirable(ctx, imp, vcenter, in.Input); err != nil {
		return err
	}
	if err := updateRetiring(ctx, imp, func(rec *record.Record) {
		if rec.Retirement == nil {
			rec.Retirement = &record.Retirement{}
			rec.Log("retirement requested", in.Who())
		}
		rec.Retirement.Quarantine = settings.Plan(rec.Retirement.Quarantine)
	}); err != nil {
		return err
	}
	notice := fmt.Sprintf("Do not power this VM on: it has moved to VMInstance %s/%s. To go back, run: vmferry rollback %s", imp.Record.Target.Namespace, imp.Record.Target.Name, text.Shell(imp.Record.ID))
	if err := vcenter.EnsureQuarantine(ctx, settings, imp.Record.Retirement.Quarantine, notice); err != nil {
		return err
	}
	return updateRetiring(ctx, imp, func(rec *record.Record) {
		if rec.Retirement.QuarantinedAt.IsZero() {
			rec.Retirement.QuarantinedAt = time.Now().UTC()
			rec.Log("source quarantined", api.Decision{})
		}
	})
}

var errAppGoingBack = api.Errorf(api.CodeRefused, "The VM's app is being rolled back, and needs this source.")

func checkAppStays(ctx context.Context, imp *execution.Import) error {
	if imp.Record.App == nil {
		return nil
	}
	app, err := imp.Records().App(ctx, imp.Record.App.Record)
	if err == nil && app.Rollback != nil {
		return errAppGoingBack
	}
	return err
}

func checkRetirable(ctx context.Context, imp *execution.Import, vcenter *vsphere.VCenter, in api.RetireInput) error {
	vm, err := imp.LiveVM(ctx)
	switch {
	case err != nil:
		return err
	case vm.Connection != "connected" || vm.Template || vm.InstanceUUID != imp.Record.VM.InstanceUUID:
		return api.Errorf(api.CodeSourceChanged, "The source is disconnected, or has become a template or another VM. Look at %s in vCenter.", vm.ID)
	case vm.Power != machine.PoweredOff:
		return api.Errorf(api.CodeSourceChanged, "The source is not off, so BOTH COPIES MAY BE RUNNING. Shut it down to keep the target, or use rollback to keep the source.")
	}
	if in.Destroy {
		if err := checkDestroyable(ctx, imp, vcenter, vm, in); err != nil {
			return err
		}
	}
	return vcenter.CheckRetirePrivileges(ctx, vm.ID, in.Destroy)
}

// LiftQuarantine makes a retired source fit to run again. While the target is the
// active copy it leaves alone a source that someone has started: that would join the network.
func LiftQuarantine(ctx context.Context, imp *execution.Import) error {
	retirement := imp.Record.Retirement
	if retirement == nil {
		return nil
	}
	vcenter, err := imp.VCenter(ctx)
	if err != nil {
		return err
	}
	settings, err := vcenter.Settings(ctx, imp.Record.VM.ID)
	if err != nil || settings.On() && imp.Record.Active == api.SideTarget {
		return err
	}
	var remark api.Decision
	if err := vcenter.LiftQuarantine(ctx, settings, retirement.Quarantine, retirement.QuarantinedAt.IsZero()); errors.Is(err, vsphere.ErrNameTaken) {
		remark.Reason = "it is still named " + machine.Unescape(retirement.Name) + ", because another VM has taken its name"
	} else if err != nil {
		return err
	}
	return imp.Update(ctx, func(rec *record.Record) {
		if rec.Retirement != nil {
			rec.Retirement = nil
			rec.Log("quarantine lifted", remark)
		}
	})
}
