package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"
	enumspb "go.temporal.io/api/enums/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab/estate"
)

func TestApprovalsCanBeScheduledRepeatedAndWithdrawn(t *testing.T) {
	s := newSubject(t, estate.VM{})
	s.start()
	assert.Equal(t, 2, s.vmferry("approve", s.id, "--at", "2099-03-06 22:00").exit, "a time needs a zone")

	later := []string{"approve", s.id, "--at", "2099-03-06 22:00 Europe/Berlin"}
	assert.Contains(t, s.vmferry(append(later, "--by", "alice")...).stdout, "for 2099-03-06 22:00:00 +01:00 (2099-03-06 21:00:00 UTC)")
	assert.Equal(t, "alice", s.ok(append(later, "--by", "bob")...).Approval.By, "a repeat changes nothing")
	assert.Contains(t, s.fails(api.CodeRefused, "approve", s.id).Error.Message, "Withdraw")
	assert.Nil(t, s.ok("withdraw", s.id).Approval)
	require.True(t, s.on())

	at := time.Now().Add(4 * time.Second).Truncate(time.Second)
	s.ok("approve", s.id, "--at", at.Format(time.RFC3339))
	eventually(t, func() error {
		if s.on() {
			return fmt.Errorf("the source is on")
		}
		return nil
	})
	assert.False(t, time.Now().Before(at), "the source stopped before its time")
	s.await(api.PhaseSucceeded)
	s.fails(api.CodeRefused, "approve", s.id)
	s.assertImported()
	s.saveHistory("scheduled")
}

func TestAnApprovalNeverCarriesOverToALaterImport(t *testing.T) {
	s := newSubject(t, estate.VM{})
	s.start()
	earlier := s.run()
	s.ok("approve", s.id, "--at", "2099-01-01T00:00:00Z")
	s.ok("cancel", s.id)

	assert.Nil(t, s.start().Approval)
	_, err := s.starter.Decide(t.Context(), earlier, api.SignalCutover, api.Decision{})
	require.Error(t, err)
	assert.Nil(t, s.ok("status", s.id).Approval)
	assert.Equal(t, "Canceled", s.record().Earlier[0].Outcome)
	s.ok("cancel", s.id)
	s.assertRestored()
}

func TestAnEarlyApprovalWaitsForTheFirstCopy(t *testing.T) {
	s := newSubject(t, estate.VM{Disks: bigDisk, CopyTime: estate.Duration(10 * time.Second)})
	s.ok(s.importArgs("--warm", "--detach")...)
	s.ok("approve", s.id)
	s.until(func(status api.ImportStatus) bool {
		// The source is looked at first, so that a status from after its shutdown cannot excuse it.
		if !s.on() {
			require.NotNil(t, s.ok("status", s.id).Precopy, "the source stopped before the first copy ended")
		}
		return status.Phase == api.PhaseSucceeded
	})
	s.assertImported()
}

func TestAGuestThatNeverStopsIsNeverCopied(t *testing.T) {
	s := newSubject(t, estate.VM{Fault: estate.ShutdownIgnored})
	status := s.fails(api.CodeShutdownFailed, s.auto()...)
	assert.Regexp(t, "did not stop within.*The source is running", status.Error.Message)
	assert.Nil(t, status.Progress)
	s.assertRestored()

	s.ok(s.auto("--force-stop-after", "1s")...)
	s.assertImported()
}

func TestAGuestThatStopsLateIsPoweredOnAgain(t *testing.T) {
	s := newSubject(t, estate.VM{Fault: estate.ShutdownLate})
	assert.Contains(t, s.fails(api.CodeShutdownFailed, s.auto()...).Error.Message, "The source is running")
	assert.Equal(t, 2, s.events("VmPoweredOnEvent"), "it stopped, and was started again")
	s.assertRestored()
}

func TestAWarmGuestThatRefusesToStopCostsTheApprovalAndNotTheCopy(t *testing.T) {
	s := newSubject(t, estate.VM{Fault: estate.ShutdownIgnored})
	s.start("--warm")
	plan := s.owned(plans)[0].UID
	s.ok("approve", s.id)
	s.awaitNotice("the copy is kept. ShutdownFailed")

	assert.Nil(t, s.await(api.PhaseAwaitingCutover).Approval)
	assert.True(t, s.on())
	assert.Equal(t, plan, s.owned(plans)[0].UID)
	s.admin(powerOff)
	s.ok("approve", s.id)
	s.await(api.PhaseSucceeded)
	s.assertImported()
	s.saveHistory("warm-shutdown-refused")
}

func TestACancelRestoresASourceThatStoppedAfterAPostponedCutover(t *testing.T) {
	s := newSubject(t, estate.VM{Fault: estate.CutoverFailsOnce})
	s.start("--warm")
	s.ok("approve", s.id)
	s.awaitNotice("needs a new approval")
	s.await(api.PhaseAwaitingCutover)
	s.admin(powerOff)

	assert.Contains(t, s.ok("cancel", s.id).Error.Message, "The source is running")
	s.assertRestored()
}

func TestAFailedLastDeltaPutsTheSourceBackForTheNewCopy(t *testing.T) {
	s := newSubject(t, estate.VM{Fault: estate.CutoverFailsOnce})
	s.start("--warm")
	s.ok("approve", s.id)
	s.awaitNotice("needs a new approval")
	s.await(api.PhaseAwaitingCutover)

	s.write("written between the two cutovers")
	s.ok("approve", s.id)
	s.await(api.PhaseSucceeded)
	s.assertImported()
}

func TestAUsersSnapshotPostponesAWarmCutoverAndIsNeverDeleted(t *testing.T) {
	s := newSubject(t, estate.VM{})
	s.start("--warm")
	s.admin(func(ctx context.Context, vm *object.VirtualMachine) (*object.Task, error) {
		return vm.CreateSnapshot(ctx, "nightly-backup", "", false, false)
	})
	s.ok("approve", s.id)
	s.awaitNotice("SnapshotsPresent")
	s.ok("cancel", s.id)

	s.assertRestored()
	must(s.VCenter.Object(s.vm.ID).FindSnapshot(t.Context(), "nightly-backup"))(t)
}

func TestADiskAddedAfterPreflightIsNoticedBeforeTheShutdown(t *testing.T) {
	s := newSubject(t, estate.VM{})
	s.start()
	source := s.VCenter.Object(s.vm.ID)
	devices := must(source.Device(t.Context()))(t)
	first := devices.SelectByType((*types.VirtualDisk)(nil))[0].(*types.VirtualDisk)
	disk := devices.CreateDisk(devices.FindByKey(first.ControllerKey).(types.BaseVirtualController),
		*first.Backing.(*types.VirtualDiskFlatVer2BackingInfo).Datastore, strings.Replace(s.vm.Files[0], "disk0", "added", 1))
	disk.CapacityInKB = 2048
	require.NoError(t, source.AddDevice(t.Context(), disk))
	s.vm.Paths = append(s.vm.Paths, strings.Replace(s.vm.Paths[0], "disk0", "added", 1))
	require.NoError(t, os.WriteFile(s.vm.Paths[1], []byte(strings.Repeat("new!", 2<<18)), 0o600))

	s.ok("approve", s.id)
	assert.Contains(t, fmt.Sprint(s.await(api.PhaseSucceeded).Notices), "planned again before the shutdown")
	s.assertImported()
}

func TestAVMRenamedAndMovedAfterPlanningIsStillTheOneImported(t *testing.T) {
	s := newSubject(t, estate.VM{})
	s.start()
	s.admin(func(ctx context.Context, vm *object.VirtualMachine) (*object.Task, error) {
		return vm.Rename(ctx, "renamed-"+s.tenant)
	})
	namesake := s.subject(t, estate.VM{Name: s.vm.Name, Host: "esx-2"})
	host := must(s.VCenter.Properties(t.Context(), namesake.vm.ID))(t).Runtime.Host
	s.admin(func(ctx context.Context, vm *object.VirtualMachine) (*object.Task, error) {
		return vm.Relocate(ctx, types.VirtualMachineRelocateSpec{Host: host}, types.VirtualMachineMovePriorityDefaultPriority)
	})

	s.ok("approve", s.id)
	status := s.await(api.PhaseSucceeded)
	assert.Equal(t, []string{"renamed-" + s.tenant, s.vm.Name}, []string{status.Source.Name, status.Target.Name})
	assert.Contains(t, s.storedRecord().Data["record.json"], `"host": "`+host.Value+`"`)
	s.assertImported()
	namesake.assertUntouched()
}

func TestANameTakenWhileWaitingIsRefusedBeforeTheShutdown(t *testing.T) {
	s := newSubject(t, estate.VM{})
	s.start("--name", "taken")
	s.apply(`{"apiVersion":"apps.cozystack.io/v1alpha1","kind":"VMInstance","metadata":{"name":"taken"},"spec":{"disks":[{"name":"none"}]}}`)
	s.ok("approve", s.id)

	assert.Regexp(t, "TargetExists.*never shut down", s.await(api.PhaseFailed).Error.Error())
	assert.Zero(t, s.events("VmPoweredOffEvent"))
	s.assertOnly("VMInstance/taken")
}

func TestALongWaitStartsANewHistory(t *testing.T) {
	s := newSubject(t, estate.VM{})
	s.start("--warm")
	first := s.run()
	s.ok("approve", s.id, "--at", "2099-01-01T00:00:00Z", "--by", "alice")
	for range 1000 {
		s.signal(api.SignalCutover, api.Decision{At: "2099-01-01T00:00:00Z"})
	}
	eventually(t, func() error {
		described := must(s.temporal.DescribeWorkflow(t.Context(), s.id, first.RunID))(t)
		if state := described.Status; state != enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
			return fmt.Errorf("the first run is %s", state)
		}
		return nil
	})

	assert.Equal(t, "alice", s.await(api.PhaseAwaitingCutover).Approval.By)
	s.ok("withdraw", s.id)
	s.ok("approve", s.id)
	assert.Empty(t, s.await(api.PhaseSucceeded).Error)
	s.assertImported()
	s.saveHistory("continued")
}
