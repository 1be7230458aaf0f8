package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab/estate"
)

func TestARetriedVMKeepsItsNameAndItsOldDisksUnlessToldOtherwise(t *testing.T) {
	s := newSubject(t, estate.VM{})
	s.ok(s.auto("--engine", "direct", "--adapt", "none", "--name", "web")...)
	s.fails(api.CodeRefused, "retry", s.id, "--yes")
	s.ok("rollback", s.id, "--yes")
	old := s.volumeFiles()[0]
	written := must(os.ReadFile(old))(t)

	s.admin(powerOff)
	s.fails(api.CodeSourceChanged, "retry", s.id, "--yes")
	s.admin(powerOn)
	s.fails(api.CodeRefused, "retry", s.id, "--delete-disks", "--confirm-name", "another")
	assert.Equal(t, 2, s.vmferry("retry", s.id, "--delete-disks", "--yes").exit, "--yes does not delete disks")
	s.assertRolledBack()
	s.write("written after the rollback")

	s.ok("retry", s.id, "--yes", "--detach")
	s.await(api.PhaseAwaitingCutover)
	require.True(t, s.on(), "the first import's consent is not used again")
	s.ok("approve", s.id)
	target := s.await(api.PhaseSucceeded).Target
	assert.Equal(t, []string{"web", "web-try2-disk-0"}, append([]string{target.Name}, target.Disks...))
	assert.True(t, s.targetRuns())
	assert.Equal(t, must(os.ReadFile(s.vm.Paths[0]))(t), must(os.ReadFile(s.volumeFiles()[1]))(t))
	assert.Regexp(t, `Left behind: .*VMDisks.* web-disk-0`, s.vmferry("report", s.vm.Name).stdout)

	s.ok("rollback", s.id, "--yes")
	second := s.volumeFiles()[1]
	deleting := []string{"retry", s.vm.Name, "--source", s.source, "--delete-disks", "--confirm-name", s.vm.Name, "--cutover", "auto"}
	require.NoError(t, s.createLike(must(s.targets())(t)[0], "forensics", "Halted"))
	s.released("forensics")
	assert.Contains(t, s.fails(api.CodeCopyRunning, deleting...).Error.Message, "forensics has its disks")
	assert.Len(t, must(s.targets())(t), 2, "a refusal deletes nothing")
	apps := vmInstances.In(s.kube, s.tenant)
	require.NoError(t, apps.Delete(t.Context(), must(apps.Get(t.Context(), "forensics"))(t), metav1.DeletePropagationBackground))
	eventually(t, func() error {
		if left := s.inTenant(); strings.Contains(fmt.Sprint(left), "forensics") {
			return fmt.Errorf("there are %v", left)
		}
		return nil
	})
	s.apply(fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: saved, labels: {vmferry.io/import: %q}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}", s.record().Key))
	s.ok(deleting...)
	assert.Contains(t, s.inTenant(), "PersistentVolumeClaim/saved", "the tenant's own copy has the import's label")
	eventually(t, func() error {
		if _, err := os.Stat(second); err == nil {
			return fmt.Errorf("%s is still there", second)
		}
		return nil
	})
	assert.Equal(t, written, must(os.ReadFile(old))(t), "only the last target's disks are deleted")
}

func TestAnAppIsRetriedAsOneAndItsWaveIsRetiredWhole(t *testing.T) {
	f := quickWave(t)
	app, lone := slices.Concat(f.app(api.App{Name: "crm"}, one, one)...), f.alone(one...)[0]
	f.exits(0, "wave", "start", f.path())
	f.exits(0, "rollback", f.Name, "--app", "crm", "--yes")
	assert.Regexp(t, `in quarantine(.|\n)*Left alone: its import ended RolledBack`, f.says(0, "retire", f.Name))
	assert.Contains(t, f.says(1, "retry", app[0].id, "--yes"), "vmferry retry "+f.Name+" --app crm")

	retried := f.exits(0, "retry", f.Name, "--app", "crm", "--cutover", "auto", "--delete-disks", "--confirm-name", "crm")
	assert.Equal(t, api.Totals{VMs: 2, Succeeded: 2}, retried.Totals)
	for _, s := range app {
		s.assertImported()
	}

	destroy := []string{"retire", f.Name, "--destroy", "--hold", "0s", "--confirm-name"}
	assert.Contains(t, f.says(1, append(destroy, "crm")...), "is not the wave's id")
	require.NoError(t, app[1].setTargets("Halted"))
	app[1].awaitGuests(0)
	assert.Regexp(t, `nothing was destroyed(.|\n)*TargetUnhealthy`, f.says(1, append(destroy, f.Name)...))
	assert.True(t, lone.exists() && app[0].exists() && app[1].exists())

	require.NoError(t, app[1].setTargets("Always"))
	app[1].awaitGuests(1)
	eventually(t, func() error {
		if o := f.command(t, "", vmferry, append(destroy, "crm", "--app", "crm")...); o.exit != 0 {
			return fmt.Errorf("%s", o)
		}
		return nil
	})
	assert.Equal(t, []bool{true, false, false}, []bool{lone.exists(), app[0].exists(), app[1].exists()})
}

func TestARollbackOfAWaveTakesItsRetriesBackToo(t *testing.T) {
	f := quickWave(t)
	s := f.app(api.App{Name: "crm"}, one)[0][0]
	f.exits(0, "wave", "start", f.path())
	f.exits(0, "rollback", f.Name, "--yes")

	f.exits(0, "retry", f.Name, "--app", "crm", "--cutover", "auto", "--yes")
	require.False(t, s.on())
	assert.Contains(t, f.command(t, "", vmferry, "status", f.Name).stderr, "It was followed by")
	f.exits(0, "rollback", f.Name, "--yes")
	assert.True(t, s.on(), sourceLeftOff)
	assert.False(t, s.targetRuns())
}

func TestWhatStopsAnOpenWaveStopsItsRetryToo(t *testing.T) {
	f := quickWave(t)
	f.Cutover = api.CutoverApproval
	s, waiting := f.app(api.App{Name: "crm"}, one)[0][0], f.alone(one...)[0]
	f.start()
	f.says(0, "approve", f.Name, "--app", "crm", "--yes")
	f.until(func(status api.WaveStatus) bool { return status.Totals.Succeeded == 1 })
	f.says(0, "rollback", f.Name, "--app", "crm", "--yes")
	retry := f.exits(0, "retry", f.Name, "--app", "crm", "--yes", "--detach")

	assert.Contains(t, f.says(0, "pause", f.Name), "this is for both")
	assert.Contains(t, f.says(0, "resume", f.Name), retry.ID+" is open too, and this is not for it")
	assert.Equal(t, retry.ID, f.exits(0, "resume", f.Name, "--app", "crm").ID)

	assert.Equal(t, f.Name, f.exits(0, "cancel", f.Name, "--yes").ID)
	assert.Equal(t, api.PhaseCanceled, f.exits(1, "status", retry.ID, "--watch").Phase)
	assert.True(t, s.on() && waiting.on(), sourceLeftOff)
	assert.False(t, s.targetRuns())
}
