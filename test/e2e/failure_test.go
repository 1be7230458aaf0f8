package e2e

import (
	"context"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmware/govmomi/event"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
	enumspb "go.temporal.io/api/enums/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/k8sclient"
	"github.com/vmferry/vmferry/starter"
)

// events counts the VM's events of one type in vCenter.
func (s *subject) events(kind string) (count int) {
	s.t.Helper()
	found := must(event.NewManager(s.VCenter.Client).QueryEvents(s.t.Context(), types.EventFilterSpec{
		Entity: &types.EventFilterSpecByEntity{Entity: s.VCenter.Object(s.vm.ID).Reference(), Recursion: types.EventFilterSpecRecursionOptionSelf},
	}))(s.t)
	for _, e := range found {
		if reflect.TypeOf(e).Elem().Name() == kind {
			count++
		}
	}
	return count
}

func TestTemporalsOwnCancellationRestoresTheSource(t *testing.T) {
	s := newSubject(t, estate.VM{Disks: bigDisk, CopyTime: slowCopy})
	s.ok(s.auto("--detach")...)
	s.awaitCopying()
	s.temporalCLI("cancel")

	s.await(api.PhaseCanceled)
	s.assertRestored()
	eventually(t, func() error {
		described := must(s.temporal.DescribeWorkflow(t.Context(), s.id, ""))(t)
		if state := described.Status; state != enumspb.WORKFLOW_EXECUTION_STATUS_CANCELED {
			return fmt.Errorf("the workflow is %s", state)
		}
		return nil
	})
}

func TestACancelSignalWorksWithAnyPayload(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"none": nil, "misspelt": {"--input", `{"raeson":"x"}`}, "string": {"--input", `"stop"`}} {
		t.Run(name, func(t *testing.T) {
			s := newSubject(t, estate.VM{})
			s.start()
			s.temporalCLI(append([]string{"signal", "--name", "cancel"}, args...)...)
			s.await(api.PhaseCanceled)
			s.assertRestored()
		})
	}
}

func TestABrokenCopyRestoresTheSource(t *testing.T) {
	t.Parallel()
	for fault, want := range map[string]struct {
		code api.Code
		says string
	}{
		estate.TransferStalls:  {api.CodeTransferStalled, `rested at 0%.*ErrImportFailed.*902: i/o timeout`},
		estate.DataVolumeFails: {api.CodeTransferFailed, `phase "Failed"`},
		estate.NoDisks:         {api.CodeDisksMissing, "reported success"},
	} {
		t.Run(fault, func(t *testing.T) {
			s := newSubject(t, estate.VM{Fault: fault, Disks: twoDisks})
			assert.Regexp(t, want.says+".*The source is running", s.fails(want.code, s.auto()...).Error.Message)
			s.assertRestored()
		})
	}
}

func TestAnEditOfThePlanEndsTheImportSafely(t *testing.T) {
	s := newSubject(t, estate.VM{Disks: bigDisk, CopyTime: slowCopy})
	s.ok(s.auto("--detach")...)
	s.awaitCopying()
	must(plans.In(s.kube, lab.ControlNamespace).Merge(t.Context(), s.owned(plans)[0].Name, `{"spec":{"description":"edited"}}`))(t)

	assert.Equal(t, api.CodeTransferCanceled, s.await(api.PhaseFailed).Error.Code)
	s.assertRestored()
}

func TestWhatAnArchiveMissesIsRemovedAndNothingElse(t *testing.T) {
	s := newSubject(t, estate.VM{})
	s.start()
	theirs := "not-of-" + s.tenant
	for name, plan := range map[string]string{s.owned(plans)[0].Name + "-missed": string(s.owned(plans)[0].UID), theirs: strangersPlan} {
		meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{"plan": plan}}
		must(k8sclient.Secrets.In(s.kube, lab.StagingNamespace).Create(t.Context(), &corev1.Secret{ObjectMeta: meta}))(t)
		must(control.ConfigMaps.In(s.kube, lab.StagingNamespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: meta}))(t)
	}
	s.ok("cancel", s.id)
	s.assertOnly()
	assert.Subset(t, s.everything(t), []string{"ConfigMap/" + lab.StagingNamespace + "/" + theirs, "Secret/" + lab.StagingNamespace + "/" + theirs})
}

func TestTheDisksThatOutliveAFailedOneDoNotKeepTheSourceOff(t *testing.T) {
	s := newSubject(t, estate.VM{Fault: estate.FirstDiskFails, Disks: twoDisks, CopyTime: estate.Duration(time.Hour)})
	s.fails(api.CodeTransferFailed, s.auto()...)
	s.assertRestored()
}

func TestARestoreThatCannotBeDoneHoldsAndKeepsTrying(t *testing.T) {
	s := newSubject(t, estate.VM{Disks: bigDisk, CopyTime: slowCopy})
	require.Zero(t, s.addSource(password, s.goodSourceFlags()...).exit)
	s.ok(s.auto("--detach")...)
	s.awaitCopying()
	must(k8sclient.Secrets.In(s.kube, lab.ControlNamespace).Merge(t.Context(), "source-"+s.source, `{"stringData":{"password":"rotated"}}`))(t)
	s.ok("cancel", s.id, "--detach")

	failure := s.await(api.PhaseNeedsAttention).Error
	assert.Equal(t, api.CodeLoginFailed, failure.Code)
	assert.Contains(t, failure.Message, "The source may be off")
	assert.False(t, s.on())
	require.Zero(t, s.addSource(password, s.goodSourceFlags()...).exit)
	s.await(api.PhaseCanceled)
	s.assertRestored()
	s.saveHistory("needs-attention")
}

func TestChecksProbeTheTarget(t *testing.T) {
	s := newSubject(t, estate.VM{Ports: []uint16{8080, 5432}})
	s.ok(s.auto("--check", "agent", "--check", "tcp:5432", "--check", "http:8080/healthz")...)
	s.assertImported()
}

func TestAFailedVerificationHoldsUntilAPersonDecides(t *testing.T) {
	t.Parallel()
	hold := func(t *testing.T, vm estate.VM, says string, flags ...string) *subject {
		s := newSubject(t, vm)
		s.ok(s.auto(append(flags, "--detach")...)...)
		failure := s.await(api.PhaseNeedsAttention).Error
		assert.Equal(t, api.CodeVerificationFailed, failure.Code)
		assert.Regexp(t, says+".*The source is off", failure.Message)
		assert.Contains(t, s.fails(api.CodeRefused, "cancel", s.id).Error.Message, "rollback")
		assert.False(t, s.on())
		return s
	}
	t.Run("Running, but the guest never comes up", func(t *testing.T) {
		s := hold(t, estate.VM{Fault: estate.GuestHangs}, "check boot to pass")
		require.True(t, s.targetRuns())
		assert.NotEmpty(t, s.ok("status", s.id).Console)
		assert.Equal(t, "node-1", s.ok("status", s.id).Target.Node)
		assert.Equal(t, api.PhaseRolledBack, s.ok("rollback", s.id, "--yes").Phase)
		s.assertRolledBack()
		s.saveHistory("hold-rollback")
	})
	t.Run("someone starts the source meanwhile", func(t *testing.T) {
		s := hold(t, estate.VM{Fault: estate.BootFails}, "CrashLoopBackOff")
		s.admin(powerOn)
		s.until(func(status api.ImportStatus) bool { return status.Error.Code == api.CodeSourceChanged })
		assert.Contains(t, s.fails(api.CodeRefused, "accept", s.id).Error.Message, "The source is running")
		s.ok("rollback", s.id, "--yes")
		s.assertRolledBack()
	})
	t.Run("a mistyped check, and a source that could not be started", func(t *testing.T) {
		s := hold(t, estate.VM{Ports: []uint16{8080}, Host: "esx-emptied"}, "HTTP 404", "--check", "http:8080/helthz")
		s.admin(func(ctx context.Context, vm *object.VirtualMachine) (*object.Task, error) {
			return must(vm.HostSystem(ctx))(t).EnterMaintenanceMode(ctx, 0, false, nil)
		})
		assert.Contains(t, s.fails(api.CodeSourceChanged, "rollback", s.id, "--yes").Error.Message, "maintenance mode")
		assert.Contains(t, s.ok("accept", s.id, "--by", "carol").Message, "accepted without passing")
		assert.Equal(t, 1, s.record().count("accepted without passing verification"))
		s.assertImported()
		s.saveHistory("hold-accept")
	})
}

func TestAFailedVerificationRollsBackIfAsked(t *testing.T) {
	s := newSubject(t, estate.VM{Fault: estate.BootFails})
	status := s.fails(api.CodeVerificationFailed, s.auto("--on-verify-failure", "rollback")...)
	assert.Equal(t, api.PhaseRolledBack, status.Phase)
	assert.Regexp(t, "CrashLoopBackOff.*The source is running", status.Error.Message)
	s.assertRolledBack()
	s.saveHistory("auto-rollback")
}

func TestRollbackWorksOnceTheHistoryIsGone(t *testing.T) {
	s := newSubject(t, estate.VM{Disks: twoDisks})
	s.ok(s.auto()...)
	s.temporalCLI("delete")
	eventually(t, func() error {
		if _, err := s.starter.Find(t.Context(), s.id); err == nil {
			return fmt.Errorf("the history is still there")
		}
		return nil
	})
	unconfirmed := s.vmferry("rollback", s.id)
	assert.Equal(t, 2, unconfirmed.exit)
	assert.Contains(t, unconfirmed.stderr, "Writes made since the cutover stay on the target's disks")
	require.True(t, s.targetRuns())

	assert.Contains(t, s.ok("rollback", s.id, "--yes").Message, "vmferry retry")
	s.assertRolledBack()
	s.saveHistory("rollback")
	assert.Equal(t, api.PhaseRolledBack, s.ok("status", s.id).Phase)
	assert.Contains(t, s.ok("rollback", s.vm.Name, "--source", s.source, "--yes").Message, "Nothing was changed")

	assert.Contains(t, s.fails(api.CodeTargetExists, s.auto()...).Error.Message, s.id+" made it")
	s.ok(s.auto("--name", "second-try")...)
	assert.False(t, s.on())
	assert.Len(t, must(vmDisks.In(s.kube, s.tenant).List(t.Context(), ""))(t), 4, "the first target's disks are kept")
}

func TestRollbackWithoutASourceLeavesTheTargetRunning(t *testing.T) {
	s := newSubject(t, estate.VM{})
	s.ok(s.auto()...)
	s.admin(func(ctx context.Context, vm *object.VirtualMachine) (*object.Task, error) { return vm.Destroy(ctx) })

	s.fails(api.CodeVMNotFound, "rollback", s.id, "--yes")
	assert.True(t, s.targetRuns())
	assert.Equal(t, "Succeeded", s.record().Outcome)
	assert.Equal(t, api.PhaseSucceeded, s.ok("status", s.id).Phase)
}

func TestRecoverUndoesAnImportTerminatedBeforeItsCommit(t *testing.T) {
	s := newSubject(t, estate.VM{Disks: bigDisk, CopyTime: slowCopy})
	s.ok(s.auto("--detach")...)
	s.awaitCopying()
	s.fails(api.CodeImportInProgress, "recover", s.id)
	assert.Equal(t, api.PhaseCopying, must(s.starter.Status(t.Context(), starter.Run{WorkflowID: s.id}))(t).Phase, "with no run named")
	s.temporalCLI("terminate")
	terminated := s.ok("status", s.id)
	assert.Contains(t, terminated.Error.Message, "vmferry recover")
	assert.Equal(t, s.vm.Name, terminated.Source.Name)
	assert.False(t, terminated.EndedAt.IsZero())
	assert.Contains(t, s.fails(api.CodeTerminated, "cancel", s.id).Error.Message, "the source may be off")
	assert.Contains(t, s.fails(api.CodeImportInProgress, s.auto()...).Error.Message, "vmferry recover "+s.id)
	assert.Contains(t, s.fails(api.CodeRefused, "rollback", s.id, "--yes").Error.Message, "vmferry recover")

	assert.Contains(t, s.ok("recover", s.id).Error.Message, "The source is running")
	s.assertRestored()
	s.saveHistory("recover-undo")
	assert.Contains(t, s.ok("recover", s.id).Message, "Nothing was changed")
}

func TestAnExpiredSessionIsRenewedAndClosedOnExit(t *testing.T) {
	w := ownWorld(t, lab.Options{})
	a, b := w.subject(t, estate.VM{}), w.subject(t, estate.VM{CopyTime: estate.Duration(3 * time.Second)})
	a.start()
	b.start()
	require.Len(t, w.sessions(t), 1, "one session for a source")

	require.NoError(t, session.NewManager(w.VCenter.Client).TerminateSession(t.Context(), w.sessions(t)))
	for _, s := range []*subject{a, b} {
		s.ok("approve", s.id)
	}
	for _, s := range []*subject{a, b} {
		s.await(api.PhaseSucceeded)
		s.assertImported()
	}
	assert.Len(t, w.sessions(t), 1)
	w.Worker.Stop()
	assert.Empty(t, w.sessions(t))
	assert.Equal(t, api.PhaseSucceeded, a.ok("status", a.id).Phase, "a closed import needs no worker")

	unanswered := w.subject(t, estate.VM{})
	unanswered.launch(unanswered.id, unanswered.input())
	eventually(t, func() error {
		if ids := must(w.starter.ListImports(t.Context(), 10))(t); len(ids) < 3 {
			return fmt.Errorf("only %q are listed", ids)
		}
		return nil
	})
	o := a.vmferry("status")
	assert.Equal(t, 1, o.exit, o)
	assert.Regexp(t, a.id+` .* Succeeded`, o.stdout, "an open one hides no other")
	assert.Regexp(t, unanswered.id+` .* unknown .* no worker answers`, o.stdout)

	t.Run("holds are queued with no worker", func(t *testing.T) { holdsAreQueuedWithNoWorker(t, w) })
}

// sessions returns the keys of the worker's sessions in vCenter.
func (w *world) sessions(t *testing.T) (keys []string) {
	t.Helper()
	var manager mo.SessionManager
	require.NoError(t, property.DefaultCollector(w.VCenter.Client).RetrieveOne(t.Context(), *w.VCenter.Client.ServiceContent.SessionManager, []string{"sessionList"}, &manager))
	for _, one := range manager.SessionList {
		if one.UserAgent == "vmferry" {
			keys = append(keys, one.Key)
		}
	}
	return keys
}
