package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab/estate"
)

func TestAFailingMemberTakesItsAppBackAndTheRestGoesOn(t *testing.T) {
	f := parallelWave(t)
	crm := f.app(api.App{Name: "crm"}, one, []estate.VM{{Fault: estate.TransferFails}}, one)
	f.Apps[0].Tiers[2][0].Warm = yes
	reports := f.app(api.App{Name: "reports", After: []string{"crm"}, Defaults: api.WaveOptions{Warm: yes}}, one)[0][0]
	// This one's second tier is refused in preflight, so its first must never stop.
	refused := slices.Concat(f.app(api.App{Name: "intranet"}, one, []estate.VM{{Tools: no}})...)
	unrelated := f.alone(one...)[0]

	status := f.exits(1, "wave", "start", f.path())
	for s, code := range map[*subject]api.Code{
		crm[0][0]: api.CodeAppFailed, crm[1][0]: api.CodeTransferFailed, crm[2][0]: api.CodeAppFailed, reports: api.CodeDependencyFailed,
		refused[0]: api.CodeAppFailed, refused[1]: api.CodeToolsNotRunning,
	} {
		assert.Equal(t, code, codeOf(status, s), "%s: %v", s.vm.Name, entryOf(status, s).Error)
		s.assertRestored()
	}
	assert.Contains(t, entryOf(status, crm[0][0]).Error.Message, crm[1][0].vm.Name)
	assertRestoredInOrder(t, crm)
	assert.Zero(t, reports.events("VmPoweredOffEvent")+refused[0].events("VmPoweredOffEvent"))
	unrelated.assertImported()
	crm[0][0].saveHistory("app-member-aborted")
	f.saveHistory(t, f.Name, "wave-failed")
}

func TestAFailedCheckRollsTheWholeAppBack(t *testing.T) {
	f := parallelWave(t)
	seen := f.witness()
	app := f.app(api.App{Name: "crm", Defaults: api.WaveOptions{OnVerifyFailure: api.OnVerifyFailureRollback}}, one, []estate.VM{{Fault: estate.BootFails}}, one)
	status := f.exits(1, "wave", "start", f.path())
	assert.Equal(t, api.Totals{VMs: 3, RolledBack: 3}, status.Totals)
	all := slices.Concat(app...)
	for _, s := range all {
		s.assertRolledBack()
	}
	assert.Zero(t, seen.when(targetStarted)(app[2][0]), "a tier starts only when the one before it is verified")
	assertBefore(t, "every target halts before any source starts", app[0], seen.when(targetHalted), all, sourceStarted)
	assertRestoredInOrder(t, app)
	app[0][0].saveHistory("app-member-rolled-back")
}

func TestAHeldAppGoesOnWhenAcceptedAndRollsBackOnlyAsOne(t *testing.T) {
	f := parallelWave(t)
	seen := f.witness()
	f.MaxConcurrent, f.FailureBudget = 2, new(1)
	app := f.app(api.App{Name: "crm"}, []estate.VM{{Fault: estate.GuestHangs}}, one)
	f.Apps[0].Tiers[0][0].Checks = []api.Check{"agent"}
	db, web, behind := app[0][0], app[1][0], f.alone(one...)[0]
	f.start()
	held := f.until(func(s api.WaveStatus) bool { return entryOf(s, behind).Phase == api.PhaseSucceeded })
	assert.Equal(t, []any{api.PhaseNeedsAttention, new(0)}, []any{held.Phase, held.FailuresLeft}, "a held app counts as a failure, and holds up nothing else")
	assert.False(t, web.targetRuns())
	f.exits(0, "accept", f.Name, "--app", "crm")
	f.ends(api.PhaseSucceeded)
	web.assertImported()
	seen.assertMovedInOrder(t, app)
	web.saveHistory("app-member")
	f.saveHistory(t, f.Name, "wave")

	assert.Contains(t, db.fails(api.CodeRefused, "rollback", db.id, "--yes").Error.Message, "--app crm")
	assert.Equal(t, api.Totals{VMs: 2, RolledBack: 2}, f.exits(0, "rollback", f.Name, "--app", "crm", "--yes").Totals)
	db.assertRolledBack()
	web.assertRolledBack()
	assertBefore(t, "targets halt in reverse", app[1], seen.when(targetHalted), app[0], seen.when(targetHalted))
	assertRestoredInOrder(t, app)
	behind.assertImported()
	f.saveHistory(t, api.AppRollbackID(f.Name, "crm"), "app-rollback")
	f.exits(0, "rollback", f.Name, "--app", "crm", "--yes")
}

func TestAnAppThatIsCutShortBeforeItsCommitGoesBackWhole(t *testing.T) {
	for name, cut := range map[string]func(f *waveFile, db *subject){
		"the wave is canceled":   func(f *waveFile, _ *subject) { f.exits(0, "cancel", f.Name) },
		"one member is canceled": func(_ *waveFile, db *subject) { db.ok("cancel", db.id) },
		"the wave is terminated": func(f *waveFile, _ *subject) {
			require.NoError(f.t, f.temporal.TerminateWorkflow(f.t.Context(), f.Name, "", "test"))
		},
		"one member is terminated": func(f *waveFile, db *subject) {
			require.NoError(f.t, f.temporal.TerminateWorkflow(f.t.Context(), db.id, "", "test"))
			db.ok("recover", db.id)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := parallelWave(t)
			app := f.app(api.App{Name: "crm"}, []estate.VM{slow}, one)
			db, web := app[0][0], app[1][0]
			f.start()
			web.until(func(s api.ImportStatus) bool { return s.WaitingFor == db.vm.Name+" to be handed off" })
			cut(f, db)
			for _, s := range []*subject{db, web} {
				s.until(func(s api.ImportStatus) bool { return s.Phase.Ended() })
				s.assertRestored()
			}
			assertRestoredInOrder(t, app)
		})
	}
}

func TestRecoverFollowsAnAppThatHasCommitted(t *testing.T) {
	f := parallelWave(t)
	app := f.app(api.App{Name: "crm"}, []estate.VM{{Fault: estate.GuestHangs}}, one)
	f.Apps[0].Tiers[0][0].Checks = []api.Check{"agent"}
	db, web := app[0][0], app[1][0]
	f.start()
	web.until(func(s api.ImportStatus) bool { return s.WaitingFor == db.vm.Name+" to be verified" })
	require.NoError(t, f.temporal.TerminateWorkflow(t.Context(), web.id, "", "test"))
	// As if it had died between the app's commit and its own note of that.
	web.editRecord(`"active": "target"`, `"active": "source"`, `"committedAt"`, `"unknown"`, `"stage": "committed"`, `"stage": "copied"`)
	web.ok("recover", web.id, "--detach")
	db.ok("accept", db.id)
	web.await(api.PhaseSucceeded)
	web.assertImported()
	db.assertImported()
}

// It does not run beside the others, whose worker it kills.
func TestAWaveSurvivesTheKillingOfItsWorkerInAnAppsCutover(t *testing.T) {
	f := sharedWorld(t).newWave(t)
	seen := f.witness()
	app := f.app(api.App{Name: "crm"}, []estate.VM{{CopyTime: estate.Duration(2 * time.Second)}}, one, one)
	f.start()
	for _, due := range []func() bool{func() bool { return !app[2][0].on() }, func() bool { return !seen.when(targetStarted)(app[0][0]).IsZero() }} {
		require.Eventually(t, due, patience, 5*time.Millisecond)
		f.Worker.Kill()
		require.NoError(t, f.Worker.Start(t.Context()))
	}
	f.ends(api.PhaseSucceeded)
	for _, s := range slices.Concat(app...) {
		s.assertImported()
		assert.Equal(t, 1, s.events("VmPoweredOffEvent"))
	}
	seen.assertMovedInOrder(t, app)
}
