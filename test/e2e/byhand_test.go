package e2e

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmware/govmomi/object"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/k8sclient"
)

// newMeddledLab has heartbeats short enough for a frozen step to be given to another try soon.
func newMeddledLab(t *testing.T) *saboteur {
	t.Helper()
	b := newSaboteur(t, "heartbeat="+meddledHeartbeat.String(), "copy-heartbeat="+meddledHeartbeat.String(), "verify=30s", "shutdown=10s")
	must(k8sclient.Secrets.In(b.kube, lab.ControlNamespace).Merge(t.Context(), "source-lab", `{"stringData":{"url":"`+b.vcenterURL+`"}}`))(t)
	return b
}

// byHand runs the cases in which someone acts behind vmferry's back.
func (b *saboteur) byHand(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"a restored record is brought up to date":            b.restoredRecord,
		"a target that was started by hand keeps its disks":  b.startedByHand,
		"a rollback is refused beside a renamed target":      b.renamedTarget,
		"a power-on that froze at the target does nothing":   b.frozenPowerOn("/helmreleases/vm-instance-"),
		"a power-on that froze at the record does nothing":   b.frozenPowerOn("/configmaps/record-"),
		"an app goes back if a member's target is deleted":   b.appMemberDeleted,
		"the only copy is kept when the source is deleted":   b.sourceDeleted,
		"the only copy is kept when an undo has begun":       b.sourceDeletedInAnUndo,
		"an import is not a success once that is not so":     b.noLongerImported,
		"a reset import goes back and keeps its status true": b.resetInMidCopy,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// holdAt returns a function that waits until the import is about to take a step, and one that lets it.
func (b *saboteur) holdAt(s *subject, step string) (await, release func()) {
	var reached atomic.Bool
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	s.t.Cleanup(release)
	b.scripts.Store(s.vm.ID, &script{subject: s, atTry: func(name string, _ *try) func() {
		if name == step {
			reached.Store(true)
			<-released
		}
		return func() {}
	}})
	return func() { require.Eventually(s.t, reached.Load, patience, patience/10000) }, release
}

func (b *saboteur) restoredRecord(t *testing.T) {
	s := b.subject(t, estate.VM{})
	s.start("--engine", api.EngineDirect)
	backup := s.storedRecord()
	s.ok("approve", s.id)
	s.await(api.PhaseSucceeded)
	require.NoError(t, s.restoreRecord(backup))

	assert.Equal(t, api.PhaseSucceeded, s.ok("recover", s.id).Phase)
	s.assertImported()
	assert.Equal(t, 1, s.record().count("record brought up to date"))

	require.NoError(t, s.restoreRecord(backup))
	s.ok("rollback", s.id, "--yes")
	s.assertRolledBack()
}

func (b *saboteur) startedByHand(t *testing.T) {
	for _, keep := range []api.Side{api.SideSource, api.SideTarget} {
		s := b.subject(t, estate.VM{})
		await, _ := b.holdAt(s, "Commit")
		s.ok(s.direct("--detach")...)
		await()
		s.temporalCLI("terminate")
		require.NoError(t, s.setTargets("Always"))
		s.awaitGuests(1)
		disks := s.volumeFiles()

		assert.Contains(t, s.fails(api.CodeChoiceNeeded, "recover", s.id).Error.Message, "--keep target")
		assert.True(t, s.targetRuns() && !s.on(), "nothing has changed")
		if recovered := s.ok("recover", s.id, "--keep", string(keep)); keep == api.SideTarget {
			s.assertImported()
		} else {
			assert.Contains(t, recovered.Error.Message, "The copy is kept")
			assert.True(t, s.on() && !s.targetRuns())
		}
		assert.Equal(t, disks, s.volumeFiles())
		assert.FileExists(t, disks[0])
	}
}

func (b *saboteur) renamedTarget(t *testing.T) {
	s := b.subject(t, estate.VM{})
	s.ok(s.direct()...)
	old := must(s.targets())(t)[0]
	s.removeTarget()
	require.NoError(t, s.createLike(old, "db-prod", "Always"))
	s.awaitGuests(1)

	assert.Contains(t, s.fails(api.CodeCopyRunning, "rollback", s.id, "--yes").Error.Message, "VMInstance "+s.tenant+"/db-prod")
	assert.True(t, s.targetRuns() && !s.on())
	assert.Contains(t, s.ok(s.direct()...).Message, "Already imported as "+s.tenant+"/db-prod")

	require.NoError(t, s.setTargets("Halted"))
	s.awaitGuests(0)
	s.ok("rollback", s.id, "--yes")
	assert.True(t, s.on())
}

// frozenPowerOn freezes a restore that has seen the source off and no target, with its last look at an object in hand.
func (b *saboteur) frozenPowerOn(object string) func(*testing.T) {
	return func(t *testing.T) { b.thawAfterAnotherImport(t, object) }
}

func (b *saboteur) thawAfterAnotherImport(t *testing.T, object string) {
	s := b.subject(t, estate.VM{Disks: bigDisk, CopyTime: slowCopy})
	thaw, ended, first := make(chan struct{}), make(chan struct{}), atomic.Bool{}
	b.scripts.Store(s.vm.ID, &script{subject: s, atTry: func(name string, current *try) func() {
		if name != "RestoreSource" || first.Swap(true) {
			return func() {}
		}
		lookedAtTarget := atomic.Bool{}
		current.freezeAt = func(r *http.Request) bool {
			if strings.Contains(r.URL.Path, "/"+s.tenant+"/") {
				lookedAtTarget.Store(true)
			}
			return lookedAtTarget.Load() && strings.Contains(r.URL.Path, object)
		}
		current.freeze = func() { <-thaw }
		return func() { close(ended) }
	}})
	s.ok(s.direct("--detach")...)
	s.awaitCopying()
	s.ok("cancel", s.id)
	s.assertRestored()
	s.ok(s.direct()...)

	close(thaw)
	<-ended
	s.assertImported()
}

func (b *saboteur) appMemberDeleted(t *testing.T) {
	f := b.newWave(t)
	app := f.app(api.App{Name: "crm"}, one, one)
	db, web := app[0][0], app[1][0]
	await, release := b.holdAt(web, "HandOffDisks")
	f.start()
	await()
	db.until(func(s api.ImportStatus) bool { return strings.Contains(s.WaitingFor, "to be handed off") })
	db.removeTarget()
	release()

	wave := f.ends(api.PhaseFailed)
	assert.Equal(t, []api.Code{api.CodeDisksMissing, api.CodeAppFailed}, []api.Code{codeOf(wave, db), codeOf(wave, web)})
	assert.True(t, db.on())
	assert.Len(t, db.volumeFiles(), 1, "nothing shows that no guest ran on it")
	web.assertRestored()
}

func (b *saboteur) sourceDeleted(t *testing.T) {
	for decision, outcome := range map[string]api.Phase{"accept": api.PhaseSucceeded, "cancel": api.PhaseCanceled} {
		s := b.subject(t, estate.VM{})
		await, release := b.holdAt(s, "HandOffDisks")
		s.ok(s.direct("--detach")...)
		await()
		s.admin(destroy)
		release()
		assert.Equal(t, api.CodeSourceGone, s.await(api.PhaseNeedsAttention).Error.Code)
		assert.False(t, s.targetRuns())

		assert.Equal(t, outcome, s.ok(decision, s.id).Phase)
		assert.Equal(t, outcome == api.PhaseSucceeded, s.targetRuns())
		assert.Len(t, must(s.targets())(t), 1)
		assert.FileExists(t, s.volumeFiles()[0])
	}
}

func destroy(ctx context.Context, vm *object.VirtualMachine) (*object.Task, error) {
	return vm.Destroy(ctx)
}

// The source goes at the last moment before Forklift's staged volumes would.
func (b *saboteur) sourceDeletedInAnUndo(t *testing.T) {
	s := b.subject(t, estate.VM{Disks: twoDisks})
	await, _ := b.holdAt(s, "HandOffDisks")
	s.ok(s.auto("--detach")...)
	await()
	s.temporalCLI("terminate")
	await, release := b.holdAt(s, "StopTransfer")
	must(s.starter.Recover(t.Context(), api.ImportRef{ID: s.id}))(t)
	await()
	s.admin(destroy)
	release()

	assert.Contains(t, s.await(api.PhaseFailed).Error.Message, "The copy is kept")
	b.command(t, "", vmferry, "gc", "--yes")
	if files := s.volumeFiles(); assert.Len(t, files, len(twoDisks)) {
		assert.FileExists(t, files[0])
		assert.FileExists(t, files[1])
	}
}

func (b *saboteur) noLongerImported(t *testing.T) {
	s := b.subject(t, estate.VM{PoweredOn: no})
	s.ok(s.direct()...)
	s.admin(powerOn)
	assert.Contains(t, s.fails(api.CodeSourceChanged, s.direct()...).Error.Message, "the source is running")
	assert.True(t, s.on())

	s.admin(powerOff)
	s.removeTarget()
	assert.Contains(t, s.fails(api.CodeTargetUnhealthy, s.direct()...).Error.Message, "no VM has this import's disks")
	s.fails(api.CodeTargetUnhealthy, "recover", s.id)
}

func (b *saboteur) resetInMidCopy(t *testing.T) {
	s := b.subject(t, estate.VM{Disks: bigDisk, CopyTime: slowCopy})
	s.start("--engine", api.EngineDirect)
	waiting := 0
	for events := s.temporal.GetWorkflowHistory(t.Context(), s.id, "", false, 0); events.HasNext(); {
		if must(events.Next())(t).GetWorkflowTaskCompletedEventAttributes() != nil {
			waiting++
		}
	}
	s.ok("approve", s.id)
	s.awaitCopying()
	require.NoError(t, s.reset(s.id, func(int) int { return waiting - 1 }))

	assert.Equal(t, api.CodeWorkflowReset, s.await(api.PhaseFailed).Error.Code)
	s.assertRestored()
	assert.Equal(t, api.CodeWorkflowReset, s.ok("status", s.id).Error.Code)

	// With a record from a backup as well, the target that runs is still the one that counts.
	s.start("--engine", api.EngineDirect)
	backup := s.storedRecord()
	s.ok("approve", s.id)
	s.await(api.PhaseSucceeded)
	require.NoError(t, s.restoreRecord(backup))
	require.NoError(t, s.reset(s.id, func(tasks int) int { return tasks / 2 }))
	s.await(api.PhaseSucceeded)
	s.assertImported()
}
