package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/k8sclient"
)

var onBackend = []string{"--network", "VM Network=backend"}

// apart gives a VM a host and a datastore of its own, so that no other test's cutover takes its rehearsal's slots.
func apart(vm estate.VM) estate.VM {
	vm.Host = fmt.Sprint("apart-", serial.Add(1))
	vm.Datastore = cmp.Or(vm.Datastore, vm.Host)
	return vm
}

func (s *subject) awaitSnapshot() {
	s.t.Helper()
	eventually(s.t, func() error {
		if len(s.VCenter.Snapshots(s.vm)) == 0 {
			return errors.New("the source has no snapshot")
		}
		return nil
	})
}

func (s *subject) saveWave(text string) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), "wave.yaml")
	require.NoError(s.t, os.WriteFile(path, fmt.Appendf(nil, "apiVersion: vmferry.io/v1\nname: of-%s\nsource: %s\n%s\n", s.tenant, s.source, text), 0o600))
	return path
}

// TestRehearsals has a cluster with no Forklift.
func TestRehearsals(t *testing.T) {
	w := ownWorld(t, lab.Options{NoWorker: true, Estate: estate.Estate{Forklift: no}})
	w.needPods(t)
	w.startWorker(t, "worker", "--deadlines", w.Deadlines()+",refresh=1h,step=1m,handoff=2m,stall=2m,cleanup=1m,heartbeat=30s,verify=40s")
	run := func(name string, vm estate.VM, test func(*testing.T, *subject)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, w.subject(t, apart(vm)))
		})
	}

	run("need no library, and give the copy the hardware that the import does", onVLAN(estate.VM{Disks: twoDisks, Firmware: "efi", CPUs: 4, CoresPerSocket: 2, Ports: []uint16{80}, CBT: no}, "10.1.0.5"), func(t *testing.T, s *subject) {
		require.Zero(t, s.addSource(password, "--ca-file", s.Path("ca.crt")).exit)
		var copied *control.VM
		t.Run("rehearsed", func(t *testing.T) {
			s := new(*s)
			s.t = t
			s.production()
			before := s.disks()
			kept := s.rehearsal(0, s.rehearseArgs(append(onBackend, "--check", "boot", "--check", "http:80/healthz", "--keep", "1h")...)...)
			require.Equal(t, api.PhaseKept, kept.Phase)
			copied = s.keptCopy(kept.VMs[0], before...)
			assert.Empty(t, s.VCenter.Snapshots(s.vm), "it goes as soon as it is read")
			assert.Contains(t, s.vmferry("status", kept.ID).stdout, "virtctl console -n "+lab.StagingNamespace+" "+copied.Name)
			assert.Contains(t, s.rehearsal(1, s.rehearseArgs("--id", "second-"+s.tenant)...).Error.Message, "vmferry cancel "+kept.ID)

			intruder := &corev1.Pod{Spec: control.PodSpec("intruder"), ObjectMeta: metav1.ObjectMeta{Name: "intruder"}}
			intruder.Annotations = map[string]string{"k8s.v1.cni.cncf.io/networks": copied.Spec.Template.Spec.Networks[1].Multus.NetworkName}
			_, err := control.Pods.In(s.kube, s.tenant).Create(t.Context(), intruder)
			require.ErrorContains(t, err, "only a rehearsal's own Pods")

			assert.Equal(t, api.PhaseSucceeded, s.rehearsal(0, "cancel", kept.ID).Phase, "a cancel only ends the keeping")
			s.assertOnlyRehearsed()
			assert.False(t, *must(s.VCenter.Properties(t.Context(), s.vm.ID))(t).Config.ChangeTrackingEnabled)
			assert.Regexp(t, `(?s)passed at .*read by engine direct.*Isolation: +proven.*http:80/healthz.*guest login:`, s.vmferry("report", kept.ID).stdout)
			assert.Contains(t, s.vmferry("report", s.vm.Name, "-o", "html").stdout, `<img src="data:image/png;base64,`)
		})
		require.NotNil(t, copied)
		assert.Empty(t, s.ok(s.auto(append(onBackend, "--require-rehearsal", "1h")...)...).Rehearsed.Changed)
		imported := s.renderedVM()
		imported.Spec.Template.Spec.Domain.Devices.Interfaces[0].MacAddress = ""
		assert.Equal(t, control.JSON(imported.Spec.Template.Spec.Domain), control.JSON(copied.Spec.Template.Spec.Domain))
		assert.Equal(t, imported.Spec.Preference, copied.Spec.Preference)
		assert.Equal(t, api.CodeRefused, s.rehearsal(1, s.rehearseArgs()...).Error.Code)
	})
	run("read a guest that writes with the mover, and end by themselves", estate.VM{Disks: unevenDisks, Writes: busy, Ports: []uint16{80}}, func(t *testing.T, s *subject) {
		input := fmt.Sprintf(`{"source":"lab","vm":%q,"namespace":%q,"checks":["tcp:80"],"keep":"2s"}`, s.vm.Name, s.tenant)
		o := s.command(t, "", "temporal", "workflow", "execute", "--type", api.WorkflowRehearse, "--task-queue", api.TaskQueue, "--workflow-id", s.rehearsalID(), "--input", input)
		require.Zero(t, o.exit, o)
		assert.Positive(t, s.VCenter.BytesRead(s.vm))
		assert.Empty(t, s.exportOutcomes())
		s.assertOnlyRehearsed()
		w.saveHistory(t, s.rehearsalID(), "rehearsal")
	})
	run("fail a guest that hangs, and keep its console", onVLAN(estate.VM{Fault: estate.GuestHangs}, "10.1.0.6"), func(t *testing.T, s *subject) {
		s.production()
		failed := s.rehearsal(1, s.rehearseArgs(append(onBackend, "--adapt", "none")...)...)
		assert.Equal(t, []any{api.PhaseFailed, s.vm.Name, false, api.CodeVerificationFailed}, []any{failed.Phase, failed.VMs[0].Name, failed.VMs[0].Passed, failed.Error.Code})
		assert.Contains(t, s.vmferry("report", failed.ID).stdout, "Waiting for root file system")
		s.assertOnlyRehearsed()
		refused := s.fails(api.CodeRehearsalNeeded, s.auto(append(onBackend, "--adapt", "none", "--require-rehearsal", "1h")...)...)
		assert.Contains(t, refused.Error.Message, "failed its last one")
		assert.Zero(t, s.events("VmPoweredOffEvent"))
	})
	run("clone a waiting import, which then cuts over", estate.VM{Disks: unevenDisks}, func(t *testing.T, s *subject) {
		s.start(append(slices.Clone(warmMover), "--require-rehearsal", "1h")...)
		assert.Contains(t, fmt.Sprint(s.awaitRest().Warnings), "will be refused")
		read, copied := s.VCenter.BytesRead(s.vm), s.disks()
		s.write("after the last pass")
		assert.Contains(t, s.rehearsal(1, s.rehearseArgs("--adapt", "none", "--leave-out-disk", s.vm.Files[1])...).Error.Message, "must leave out the same disks")
		kept := s.rehearsal(0, s.rehearseArgs("--adapt", "none", "--keep", "1h")...)
		s.keptCopy(kept.VMs[0], copied...)
		assert.Equal(t, read, s.VCenter.BytesRead(s.vm))
		assert.Empty(t, s.exportOutcomes())
		assert.NotContains(t, fmt.Sprint(s.ofRehearsal()), "Snapshot/")
		assert.Regexp(t, `Rehearsal: +passed .*, unchanged since`, s.vmferry("status", s.id).stdout)

		// The copy's guest writes, and is still up at the cutover.
		claim := must(control.DataVolumes.In(s.kube, lab.StagingNamespace).List(t.Context(), "vmferry.io/import="+s.rehearsalRecord().Key))(t)[0].Name
		file := s.Path("volumes/" + must(k8sclient.Claims.In(s.kube, lab.StagingNamespace).Get(t.Context(), claim))(t).Spec.VolumeName)
		require.NoError(t, os.WriteFile(file, []byte("what the copy wrote"), 0o600))
		s.cutOver()
		s.rehearsal(0, "cancel", kept.ID)
		s.assertNoRehearsalLeft()
		s.assertImported()
		w.saveHistory(t, kept.ID, "rehearsal-cloned")
		s.saveHistory("mover-rehearsed")
	})
	run("hold no cutover up with a clone that hangs", estate.VM{Fault: estate.CloneStalls}, func(t *testing.T, s *subject) {
		s.start(warmMover...)
		s.awaitRest()
		s.rehearsal(0, s.rehearseArgs("--adapt", "none", "--detach")...)
		require.Eventually(t, func() bool { return strings.Contains(fmt.Sprint(s.ofRehearsal()), "DataVolume/") }, patience, 200*time.Millisecond)
		s.cutOver()
		assert.Equal(t, api.CodeRehearsalGaveWay, s.rehearsal(1, "status", s.rehearsalID(), "--watch").Error.Code)
		s.assertNoRehearsalLeft()
	})
	run("give their slots to another VM's cutover", estate.VM{Datastore: "narrow", CopyTime: estate.Duration(time.Hour)}, func(t *testing.T, s *subject) {
		other := w.subject(t, estate.VM{Datastore: "narrow"})
		require.Zero(t, other.addSource(password, "--ca-file", s.Path("ca.crt"), "--max-disks-per-datastore", "1").exit)
		s.rehearsal(0, s.rehearseArgs("--engine", api.EngineDirect, "--detach")...)
		s.awaitSnapshot()
		other.ok(other.auto("--adapt", "none")...)
		assert.Equal(t, api.CodeRehearsalGaveWay, s.rehearsal(1, "status", s.rehearsalID(), "--watch").Error.Code)
		s.assertOnlyRehearsed()
	})
	run("are merged before a cutover, however long that takes", estate.VM{CopyTime: estate.Duration(time.Hour)}, func(_ *testing.T, s *subject) {
		s.VCenter.SlowMerges(s.vm, 35*time.Second)
		s.rehearsal(0, s.rehearseArgs("--engine", api.EngineDirect, "--detach")...)
		s.awaitSnapshot()
		s.ok(s.auto("--engine", api.EngineMover, "--adapt", "none", "--detach")...)
		s.until(func(status api.ImportStatus) bool {
			return strings.Contains(status.WaitingFor, "a rehearsal of the VM")
		})
		s.await(api.PhaseSucceeded)
		s.rehearsal(1, "status", s.rehearsalID(), "--watch")
		s.assertImported()
	})
	for _, engine := range []string{api.EngineMover, api.EngineDirect} {
		slow := estate.VM{Disks: []estate.Disk{{SizeMiB: 16}}, ReadDelay: estate.Duration(time.Minute), CopyTime: estate.Duration(time.Hour)}
		other := map[string]string{api.EngineMover: api.EngineDirect, api.EngineDirect: api.EngineMover}[engine]
		vm := slow
		if other == api.EngineMover {
			vm.ReadDelay = 0
		} else {
			vm.CopyTime = 0
		}
		run("give way to a cutover while they read with "+engine, vm, func(t *testing.T, s *subject) {
			s.start("--engine", other, "--adapt", "none")
			s.rehearsal(0, s.rehearseArgs("--engine", engine, "--detach")...)
			s.awaitSnapshot()
			s.cutOver()
			assert.Equal(t, api.CodeRehearsalGaveWay, s.rehearsal(1, "status", s.rehearsalID(), "--watch").Error.Code)
			s.assertNoRehearsalLeft()
		})
		run("leave nothing after a termination and gc, with "+engine, slow, func(t *testing.T, s *subject) {
			s.rehearsal(0, s.rehearseArgs("--engine", engine, "--detach")...)
			s.awaitSnapshot()
			require.NoError(t, s.temporal.TerminateWorkflow(t.Context(), s.rehearsalID(), "", "test"))
			assert.Equal(t, api.CodeTerminated, s.rehearsal(0, "status", s.rehearsalID()).Error.Code)
			s.collectRehearsal()
		})
	}
	run("take an app in its order, and satisfy its wave", onVLAN(estate.VM{Ports: []uint16{5432}}, "10.2.0.20"), func(t *testing.T, db *subject) {
		web, other := w.subject(t, apart(onVLAN(estate.VM{Ports: []uint16{80}}, "10.2.0.10"))), w.subject(t, estate.VM{})
		web.tenant = db.tenant
		db.production()
		web.production()
		file := db.saveWave(fmt.Sprintf(`defaults: {namespace: %s, engine: direct, adapt: none, networks: {"*": backend}, requireRehearsal: 1h}
apps: [{name: shop, tiers: [[{vm: %s, checks: ["tcp:5432"]}], [{vm: %s, checks: ["tcp:80"]}]]}]
vms: [%s]`, db.tenant, db.vm.Name, web.vm.Name, other.vm.Name))
		assert.Equal(t, 3, strings.Count(db.vmferry("wave", "validate", file).stdout, "RehearsalNeeded"))

		kept := db.rehearsal(0, "rehearse", "--wave", file, "--app", "shop", "--keep", "1h")
		require.Len(t, kept.VMs, 2)
		first, second := db.keptCopy(kept.VMs[0]), db.keptCopy(kept.VMs[1])
		assert.True(t, first.CreationTimestamp.Before(&second.CreationTimestamp))
		neighbour, err := db.Dial(t.Context(), second.Spec.Template.Spec.Networks[1].Multus.NetworkName, "10.2.0.20:5432")
		require.NoError(t, err, "the database is on the web server's network")
		require.NoError(t, neighbour.Close())

		web.admin(func(ctx context.Context, vm *object.VirtualMachine) (*object.Task, error) {
			return vm.Reconfigure(ctx, types.VirtualMachineConfigSpec{MemoryMB: 4096})
		})
		var check api.WaveCheck
		require.NoError(t, json.Unmarshal([]byte(db.vmferry("wave", "validate", file, "-o", "json").stdout), &check))
		assert.Equal(t, []any{[]string(nil), []string{"memory"}, true}, []any{check.VMs[0].Rehearsed.Changed, check.VMs[1].Rehearsed.Changed, check.VMs[2].Rehearsed == nil})
		assert.Len(t, check.Problems, 2)
		assert.Less(t, check.Forecasts[0].Downtime.Value(), 5*time.Minute, "the boots were quicker than the minute that is assumed")

		require.NoError(t, db.temporal.TerminateWorkflow(t.Context(), kept.ID, "", "test"))
		db.collectRehearsal()
		web.assertOnlyRehearsed()
		assert.Equal(t, 2, strings.Count(db.vmferry("report", "of-"+db.tenant).stdout, " passed "))
	})
}

// collectRehearsal runs gc, one test at a time.
func (s *subject) collectRehearsal() {
	s.t.Helper()
	collecting.Lock()
	defer collecting.Unlock()
	o := s.vmferry("gc", "--yes")
	require.Zero(s.t, o.exit, o)
	s.assertOnlyRehearsed()
}

var collecting sync.Mutex
