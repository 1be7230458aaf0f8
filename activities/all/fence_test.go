package all_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"
	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/fence"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/estate/audit"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/record"
)

// liftAlone is fence.Lift without the rest of the steps that call it.
var liftAlone = activities.Definition[activities.Ref, activities.None]{Name: "Lift"}

// fenceSite is a site whose import has committed, with a source that is off.
type fenceSite struct {
	*site
	holder record.Holder
}

func newFenceSite(t *testing.T, vm estate.VM) fenceSite {
	t.Helper()
	s := newSite(t)
	vm.Name, vm.PoweredOn, vm.Networks, vm.Host = "crm", new(false), []string{"Office", "Backup"}, "esx-7"
	made, err := s.vcenter.Add(t.Context(), vm)
	require.NoError(t, err)
	connection, _, err := (&execution.Run{Worker: s.worker}).Login(t.Context(), "lab")
	require.NoError(t, err)
	rec := s.record()
	rec.VM, err = connection.Describe(t.Context(), made.ID)
	require.NoError(t, err)
	rec.Shutdown = &record.Shutdown{RequestedAt: time.Now()}
	rec.Commit()
	_, err = s.worker.Records().Take(t.Context(), rec, nil)
	require.NoError(t, err)
	s.vmID, s.ref.Record = made.ID, rec.Name()

	lift := execution.DefineOnRecord(&execution.Registry{Worker: s.worker}, liftAlone, execution.EitherWay,
		execution.NoResult(func(ctx context.Context, imp *execution.Import, _ activities.Ref) error { return fence.Lift(ctx, imp) }))
	s.env.RegisterActivityWithOptions(lift.Func, activity.RegisterOptions{Name: lift.Name})

	f := fenceSite{s, *rec.Holder}
	spare := f.adapters()[1]
	spare.GetVirtualDevice().Connectable = &types.VirtualDeviceConnectInfo{}
	f.byHand(func(vm *object.VirtualMachine) (*object.Task, error) {
		edit := &types.VirtualDeviceConfigSpec{Operation: types.VirtualDeviceConfigSpecOperationEdit, Device: spare}
		return vm.Reconfigure(t.Context(), types.VirtualMachineConfigSpec{Annotation: "Owner: sales", DeviceChange: []types.BaseVirtualDeviceConfigSpec{edit}})
	})
	return f
}

func (f fenceSite) byHand(task func(*object.VirtualMachine) (*object.Task, error)) {
	f.t.Helper()
	_, err := f.vcenter.Task(f.t.Context(), func() (*object.Task, error) { return task(f.vcenter.Object(f.vmID)) })
	require.NoError(f.t, err)
}

func (f fenceSite) adapters() object.VirtualDeviceList {
	devices, err := f.vcenter.Object(f.vmID).Device(f.t.Context())
	require.NoError(f.t, err)
	return devices.SelectByType((*types.VirtualEthernetCard)(nil))
}

// sourceLooks is all that a fence or a quarantine changes.
type sourceLooks struct {
	name, notes string
	// connecting has the networks that are joined at power-on, and connected those that are now.
	connecting, connected []string
	autostart             types.AutoStartPowerInfo
}

func (f fenceSite) looks() sourceLooks {
	vm, err := f.vcenter.Properties(f.t.Context(), f.vmID)
	require.NoError(f.t, err)
	started, err := f.vcenter.Autostart(f.t.Context(), f.vmID)
	require.NoError(f.t, err)
	l := sourceLooks{name: vm.Name, notes: vm.Config.Annotation, autostart: started[f.vmID]}
	for _, adapter := range f.adapters() {
		device := adapter.GetVirtualDevice()
		network := device.Backing.(*types.VirtualEthernetCardNetworkBackingInfo).DeviceName
		if device.Connectable.StartConnected {
			l.connecting = append(l.connecting, network)
		}
		if device.Connectable.Connected && f.sourceOn() {
			l.connected = append(l.connected, network)
		}
	}
	return l
}

func (f fenceSite) imp() *execution.Import {
	return (&execution.Run{Worker: f.worker, Holder: f.holder}).On(f.record())
}

// lift is the first thing that a rollback does, and it does it again before it powers the source on.
func (f fenceSite) lift() {
	f.t.Helper()
	must(f.site, liftAlone, f.ref)
}

func (f fenceSite) retire() {
	f.t.Helper()
	f.change(func(rec *record.Record) { rec.Retiring = &f.holder })
	must(f.site, activities.QuarantineSource, activities.RetireInput{Ref: f.ref})
	f.change(func(rec *record.Record) { rec.Retiring = nil })
}

func (f fenceSite) fence() { assert.True(f.t, must(f.site, activities.FenceSource, f.ref).Set) }

func (f fenceSite) report() audit.Import {
	rec := f.record()
	rec.Outcome = api.PhaseSucceeded
	return audit.New([]*record.Record{rec}, audit.Selection{}, time.Now()).Imports[0]
}

func TestALiftPutsBackExactlyWhatWasChanged(t *testing.T) {
	forget := func(f fenceSite) {
		f.change(func(rec *record.Record) { rec.Fence, rec.Retirement = record.Fence{}, nil })
	}
	wipeNotes := func(f fenceSite) {
		f.byHand(func(vm *object.VirtualMachine) (*object.Task, error) {
			return vm.Reconfigure(t.Context(), types.VirtualMachineConfigSpec{Annotation: "Owner: sales"})
		})
	}
	fence, retire := fenceSite.fence, fenceSite.retire
	for name, steps := range map[string][]func(fenceSite){
		"a fence, twice":                        {fence, fence},
		"a fence, then a quarantine":            {fence, retire},
		"a quarantine, then a fence":            {retire, fence},
		"a record from before the fence":        {fence, forget},
		"a record from before the quarantine":   {fence, retire, forget},
		"a fence set again from an old record":  {fence, forget, fence},
		"notes from which the fence was erased": {fence, wipeNotes},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFenceSite(t, estate.VM{Autostart: true})
			before := f.looks()
			require.Equal(t, []string{"Office"}, before.connecting)
			require.NotZero(t, before.autostart)
			for _, step := range steps {
				step(f)
				assert.Empty(t, f.looks().connecting)
				assert.Zero(t, f.looks().autostart)
			}
			f.lift()
			assert.Equal(t, before, f.looks())
			assert.Zero(t, f.record().Fence)
			assert.Nil(t, f.record().Retirement)
		})
	}
}

func TestAFenceExplainsItselfInVCenterAndInTheReport(t *testing.T) {
	f := newFenceSite(t, estate.VM{})
	f.fence()
	notes := strings.Split(f.looks().notes, "\n")
	assert.Equal(t, "Fenced by vmferry. Its network adapters do not connect at power-on. Keep it off: it has moved to VMInstance tenant-a/db. To go back, run: vmferry rollback default-test-workflow-id", notes[0])
	assert.Equal(t, []string{"Owner: sales"}, notes[2:])
	assert.Equal(t, "set", f.report().Fence)
}

func TestAQuarantineOfTheFirstReleaseIsLifted(t *testing.T) {
	f := newFenceSite(t, estate.VM{})
	before := f.looks()
	f.retire()
	f.byHand(func(vm *object.VirtualMachine) (*object.Task, error) {
		return vm.Reconfigure(t.Context(), types.VirtualMachineConfigSpec{Annotation: "Retired by vmferry. Do not power this VM on.\nOwner: sales"})
	})
	f.change(func(rec *record.Record) { rec.Retirement.Adapters, rec.Fence = rec.Fence.Adapters, record.Fence{} })
	f.lift()
	assert.Equal(t, before, f.looks())
}

func TestAFenceThatCannotBeSetIsSaidAndFailsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(fenceSite)
		says  string
	}{
		"powered on": {func(f fenceSite) {
			f.byHand(func(vm *object.VirtualMachine) (*object.Task, error) { return vm.PowerOn(t.Context()) })
		}, "Someone has powered it on"},
		"no privilege": {func(f fenceSite) { f.vcenter.Deny(f.vmID, "VirtualMachine.Config.Annotation") }, `VirtualMachine.Config.Annotation on VM "crm"`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFenceSite(t, estate.VM{Autostart: true})
			c.spoil(f)
			before := f.looks()
			assert.Contains(t, must(f.site, activities.FenceSource, f.ref).Failure, c.says)
			assert.Equal(t, before, f.looks())
			assert.Equal(t, "failed", f.report().Fence)
			assert.Contains(t, f.report().LeftBehind[0], c.says)
			require.NoError(t, f.imp().ConfirmSource(t.Context()), "it does not stand in a rollback's way")
			f.lift()
			assert.Equal(t, before, f.looks())
		})
	}
	t.Run("vCenter is down", func(t *testing.T) {
		f := newFenceSite(t, estate.VM{})
		f.worker.Timing.Step = 300 * time.Millisecond
		f.vcenter.Close()
		assert.Contains(t, must(f.site, activities.FenceSource, f.ref).Failure, "does not answer")
	})
	t.Run("the source is gone", func(t *testing.T) {
		f := newFenceSite(t, estate.VM{})
		f.byHand(func(vm *object.VirtualMachine) (*object.Task, error) { return vm.Destroy(t.Context()) })
		assert.Zero(t, must(f.site, activities.FenceSource, f.ref))
	})
}

func TestNoFenceIsSetOnceARollbackHasBegun(t *testing.T) {
	f := newFenceSite(t, estate.VM{})
	before := f.looks()
	f.change(func(rec *record.Record) { rec.BeginRollback(api.Decision{}) })
	assert.Equal(t, api.CodeCanceled, refusal(f.site, activities.FenceSource, f.ref))
	assert.Equal(t, before, f.looks())
}

func TestASourceStartedBehindItsFenceIsConnectedOnlyOnceTheTargetIsHalted(t *testing.T) {
	f := newFenceSite(t, estate.VM{})
	f.fence()
	f.byHand(func(vm *object.VirtualMachine) (*object.Task, error) { return vm.PowerOn(t.Context()) })
	f.lift()
	assert.Empty(t, f.looks().connected)
	f.change(func(rec *record.Record) { rec.Active = api.SideSource })
	f.lift()
	assert.Equal(t, []string{"Office"}, f.looks().connected)
}

func TestARollbackThatCouldNotLiftTheFenceIsRefused(t *testing.T) {
	f := newFenceSite(t, estate.VM{Autostart: true})
	f.fence()
	f.change(func(rec *record.Record) { rec.Fence = record.Fence{} })
	vm := f.record().VM
	f.vcenter.Deny(vm.NICs[0].NetworkID, "Network.Assign")
	f.vcenter.Deny(vm.NICs[1].NetworkID, "Network.Assign")
	require.ErrorContains(t, f.imp().ConfirmSource(t.Context()), `Network.Assign on network "Office". Grant`)

	f.vcenter.Deny(vm.NICs[0].NetworkID)
	f.vcenter.Deny(vm.NICs[1].NetworkID)
	f.vcenter.Deny(vm.Host, "Host.Config.AutoStart")
	require.NoError(t, f.imp().ConfirmSource(t.Context()), "the source can run without its host's list")
	f.lift()
	timeline := f.record().Timeline
	assert.Contains(t, timeline[len(timeline)-1].Reason, "Host.Config.AutoStart. Grant it on HostSystem "+vm.Host)
	assert.Equal(t, []string{"Office"}, f.looks().connecting)
}

func TestAnUndoLeavesAnEarlierImportsFence(t *testing.T) {
	f := newFenceSite(t, estate.VM{})
	f.fence()
	f.change(func(rec *record.Record) {
		rec.Key, rec.Stage, rec.Active, rec.Fence = "9876543210", record.Copying, api.SideSource, record.Fence{}
	})
	f.lift()
	assert.Empty(t, f.looks().connecting)
}

func TestPreflightNamesWhatAFenceLacks(t *testing.T) {
	for name, c := range map[string]struct {
		vm   estate.VM
		says string
	}{
		"on the VM":              {estate.VM{Denied: []string{"VirtualMachine.Config.EditDevice"}}, `lacks VirtualMachine.Config.EditDevice on VM "crm". `},
		"on a network":           {estate.VM{Denied: []string{"Network.Assign"}}, `lacks Network.Assign on network "Office". `},
		"on the host":            {estate.VM{Denied: []string{"Host.Config.AutoStart"}, Autostart: true}, `lacks Host.Config.AutoStart on host "esx-7". `},
		"on a host with no need": {estate.VM{Denied: []string{"Host.Config.AutoStart"}}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFenceSite(t, c.vm)
			open := f.imp()
			warnings, err := fence.Check(t.Context(), open, false)
			require.NoError(t, err, "an import that was open at the upgrade goes on")
			_, atStart := fence.Check(t.Context(), open, true)
			_, atRecheck := fence.Check(t.Context(), open, false)
			if c.says == "" {
				assert.Equal(t, []any{[]string(nil), nil, nil}, []any{warnings, atStart, atRecheck})
				return
			}
			require.Len(t, warnings, 1)
			assert.Contains(t, warnings[0], c.says)
			require.ErrorContains(t, atStart, c.says)
			require.ErrorContains(t, atStart, "--fence none")
			assert.Equal(t, atStart, atRecheck)
			open.Record.Input.Fence = api.FenceNone
			_, err = fence.Check(t.Context(), open, true)
			require.NoError(t, err)
		})
	}
}
