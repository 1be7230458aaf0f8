package wave_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/consent"
	"github.com/vmferry/vmferry/internal/wave/schedule"
	"github.com/vmferry/vmferry/workflows/membership"
	"github.com/vmferry/vmferry/workflows/wave"
)

const (
	cold      = "defaults: {namespace: tenant-a}\n"
	warm      = "defaults: {namespace: tenant-a, warm: true}\n"
	approved  = "cutover: auto\n"
	nightly   = `windows: [{start: "02:00", end: "04:00"}]` + "\n"
	saturdays = `windows: [{days: [Sat], start: "22:00", duration: 6h}]` + "\n"
)

func hourLong(names ...string) map[string]*guest {
	guests := map[string]*guest{}
	for _, name := range names {
		guests[name] = &guest{copyTime: time.Hour}
	}
	return guests
}

// vatesfr/xen-orchestra#7304
func TestAMissedWindowKeepsTheCopyAndTakesTheNext(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", hourLong("a"))
	e.at("2027-03-01 14:00", func() {
		status := e.status()
		assert.Equal(t, 1, e.guests["a"].precopies, "the precopy needs no window")
		assert.Equal(t, []any{api.PhaseAwaitingCutover, "approval of the cutover"}, []any{status.Imports[0].Phase, status.Imports[0].WaitingFor})
	})
	e.signalAt("2027-03-02 03:50", api.SignalCutover, nil)
	e.at("2027-03-02 03:55", func() { assert.Equal(t, "the window that opens Wed 2027-03-03 02:00 +01:00", e.status().WaitingFor) })
	e.run(warm+nightly+"vms: [a]", api.PhaseSucceeded)
	e.assertStopped("a", "2027-03-03 02:00")
	assert.Equal(t, 1, e.guests["a"].precopies)
}

// FuturFusion/migration-manager#264
func TestACutoverIsNotStartedInAWindowThatIsTooShortForIt(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", map[string]*guest{"small": {copyTime: time.Hour}, "large": {copyTime: 3 * time.Hour}, "huge": {copyTime: 9 * time.Hour}})
	status := e.run(cold+approved+`windows: [{start: "02:00", end: "04:00"}, {days: [Sat], start: "12:00", duration: 6h}]`+"\nvms: [small, large, huge]", api.PhaseFailed)
	e.assertStopped("small", "2027-03-02 02:00")
	e.assertStopped("large", "2027-03-06 12:00")
	e.assertStopped("huge")
	assert.Equal(t, api.CodeWindowUnavailable, status.Imports[2].Error.Code)
}

func TestSlotsThatComeTooLateCostTheWindowAndNoDowntime(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", map[string]*guest{"a": {copyTime: time.Hour, slotsFrom: moment("2027-03-02 03:00")}})
	e.run(cold+approved+nightly+"vms: [a]", api.PhaseSucceeded)
	e.assertStopped("a", "2027-03-03 02:00")
}

func TestATimedRefreshOverrulesTheWavesGuess(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", map[string]*guest{"a": {copyTime: time.Hour, refresh: 3 * time.Hour}})
	e.run(warm+approved+`windows: [{days: [Tue], start: "02:00", end: "04:00"}, {days: [Sat], start: "12:00", duration: 6h}]`+"\nvms: [a]", api.PhaseSucceeded)
	e.assertStopped("a", "2027-03-06 12:00")
}

func TestAFreezeClosesItsWindowsAndASourceThatIsOffNeedsNone(t *testing.T) {
	e := newEstate(t, "2027-03-22 12:00", map[string]*guest{"a": {copyTime: time.Hour}, "off": {copyTime: time.Hour, off: true}})
	e.at("2027-03-23 12:00", func() {
		assert.Equal(t, []api.Phase{api.PhaseAwaitingCutover, api.PhaseSucceeded}, phasesOf(e.status()))
	})
	e.signalAt("2027-03-24 12:00", api.SignalCutover, nil)
	e.run(cold+saturdays+"freezes: [{from: 2027-03-26, to: 2027-03-29}]\nvms: [a, \"off\"]", api.PhaseSucceeded)
	e.assertStopped("a", "2027-04-03 22:00")
}

// Each cutover needs 1h14m, so the hour that the clocks take or give decides how many fit.
func TestWindowsOnTheWeekendsThatTheClocksChange(t *testing.T) {
	const window = `windows: [{days: [Sun], start: "01:00", end: "04:00"}]` + "\nmaxConcurrent: 1\nvms: [a, b, c, d]"
	for start, want := range map[string][]string{
		"2027-03-26 12:00": {"2027-03-28 01:00 +01:00", "2027-04-04 01:00 +02:00", "2027-04-04 02:00 +02:00", "2027-04-11 01:00 +02:00"},
		"2027-10-29 12:00": {"2027-10-31 01:00 +02:00", "2027-10-31 02:00 +02:00", "2027-10-31 02:00 +01:00", "2027-11-07 01:00 +01:00"},
	} {
		e := newEstate(t, start, hourLong("a", "b", "c", "d"))
		e.run(cold+approved+window, api.PhaseSucceeded)
		for i, vm := range []string{"a", "b", "c", "d"} {
			e.assertStopped(vm, want[i])
		}
	}
}

func TestAWaveOf500WaitsThreeWeeksInAQuarterOfTheHistoryLimit(t *testing.T) {
	const historyLimit = 51_200
	guests, names := map[string]*guest{}, make([]string, api.MaxWaveVMs)
	for i := range names {
		names[i] = fmt.Sprint("vm-", i)
		guests[names[i]] = &guest{copyTime: time.Duration(20+i%97) * time.Minute}
	}
	e := newEstate(t, "2027-03-01 12:00", guests)
	e.at("2027-03-22 11:00", func() { assert.Equal(t, api.Totals{VMs: 500, Waiting: 500}, e.status().Totals) })
	e.signalAt("2027-03-22 12:00", api.SignalCutover, nil)
	status := e.run(warm+nightly+"vms: ["+strings.Join(names, ",")+"]", api.PhaseSucceeded)
	t.Logf("at most %d events", e.events)
	assert.Less(t, e.events, historyLimit/4)
	assert.Greater(t, e.events, wave.EventsPerVM*api.MaxWaveVMs, "every event is counted")
	for _, g := range guests {
		require.Len(t, g.stopped, 1)
		require.True(t, g.stopped[0].After(moment("2027-03-23 01:59")))
	}
	for i := range status.Imports {
		long := strings.Repeat("x", 5000)
		status.Imports[i] = status.Imports[i].Following(api.ImportStatus{WaitingFor: long, Message: long, Error: &api.Error{Message: long}})
	}
	encoded, _ := json.Marshal(status)
	assert.Less(t, len(encoded), 1<<20, "the status fits a payload, whatever its imports say")
}

func TestASpentBudgetLetsCutoversFinishAndWaitsForResume(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", map[string]*guest{
		"slow": {copyTime: 5 * time.Hour}, "bad": {copyTime: 2 * time.Hour, fails: "HandOffDisks"}, "worse": {copyTime: time.Hour, fails: "HandOffDisks"}, "last": {copyTime: time.Minute},
	})
	e.at("2027-03-01 14:30", func() { assert.Equal(t, new(0), e.status().FailuresLeft) })
	e.at("2027-03-02 12:00", func() {
		status := e.status()
		assert.Equal(t, []any{api.PhasePaused, new(-1)}, []any{status.Phase, status.FailuresLeft})
		assert.Equal(t, []api.Phase{api.PhaseSucceeded, api.PhaseFailed, api.PhaseFailed, api.PhasePending}, phasesOf(status))
		e.env.SignalWorkflow(api.SignalResume, nil)
	})
	status := e.run(cold+approved+"maxConcurrent: 2\nfailureBudget: 1\nvms: [slow, bad, worse, last]", api.PhaseFailed)
	e.assertStopped("last", "2027-03-02 12:00")
	assert.Equal(t, api.CodeImportsFailed, status.Error.Code)
}

func TestDecisionsAboutOneVMLeaveTheOthersAlone(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", hourLong("a", "b", "c", "d", "e"))
	e.at("2027-03-01 15:00", func() {
		assert.Zero(t, e.guests["a"].precopies, "a wave that starts paused admits nothing")
		e.env.SignalWorkflow(api.SignalResume, nil)
	})
	e.signalAt("2027-03-01 18:00", api.SignalCutover, api.Decision{VM: "a"})
	e.signalAt("2027-03-01 18:00", api.SignalCutover, api.Decision{VM: "e", At: "2027-03-05 02:30 Europe/Berlin"})
	e.signalAt("2027-03-02 12:00", api.SignalCutover, nil)
	e.signalAt("2027-03-02 13:00", api.SignalDefer, api.Decision{VM: "c"})
	e.signalAt("2027-03-02 13:01", api.SignalDefer, api.Decision{VM: "import-lab-c"})
	e.signalAt("2027-03-02 14:00", api.SignalCancel, api.Decision{VM: "d"})
	status := e.run(warm+nightly+"paused: true\nvms: [a, b, c, d, e]", api.PhaseSucceeded)
	e.assertStopped("a", "2027-03-02 02:00")
	e.assertStopped("b", "2027-03-03 02:00")
	e.assertStopped("c", "2027-03-04 02:00")
	e.assertStopped("d")
	e.assertStopped("e", "2027-03-05 02:30")
	assert.Equal(t, api.PhaseCanceled, status.Imports[3].Phase)
}

func TestHoldingBackTakesBackACutoverThatHasNotBegun(t *testing.T) {
	for hold, release := range map[string]string{api.SignalPause: api.SignalResume, api.SignalDefer: api.SignalResume, api.SignalWithdraw: api.SignalCutover} {
		e := newEstate(t, "2027-03-01 12:00", map[string]*guest{"queued": {copyTime: time.Hour, slotsFrom: moment("2027-03-01 13:00")}, "begun": {copyTime: time.Hour}})
		e.signalAt("2027-03-01 12:30", hold, nil)
		e.signalAt("2027-03-02 12:00", release, nil)
		e.run(cold+approved+"vms: [queued, begun]", api.PhaseSucceeded)
		e.assertStopped("begun", "2027-03-01 12:00")
		e.assertStopped("queued", "2027-03-02 12:00")
	}
}

func TestAMistypedCancelPausesTheWaveAndDiscardsNothing(t *testing.T) {
	for _, payload := range []string{`{"vmm":"a"}`, `{"vm":""}`} {
		e := newEstate(t, "2027-03-01 12:00", hourLong("a"))
		e.signalAt("2027-03-01 18:00", api.SignalCancel, json.RawMessage(payload))
		e.signalAt("2027-03-02 12:00", api.SignalResume, nil)
		e.run(warm+approved+nightly+"vms: [a]", api.PhaseSucceeded)
		e.assertStopped("a", "2027-03-03 02:00")
	}
}

func TestCancelRestoresEverySourceThatHasNotCommitted(t *testing.T) {
	for _, byTemporal := range []bool{false, true} {
		e := newEstate(t, "2027-03-01 12:00", map[string]*guest{"copying": {copyTime: 5 * time.Hour}, "done": {copyTime: 3 * time.Hour}, "next": {copyTime: 2 * time.Hour}, "pending": {copyTime: time.Hour}})
		if byTemporal {
			e.at("2027-03-01 16:00", e.env.CancelWorkflow)
		} else {
			e.signalAt("2027-03-01 16:00", api.SignalCancel, nil)
		}
		status := e.run(cold+approved+"maxConcurrent: 2\nvms: [copying, done, next, pending]", api.PhaseCanceled)
		assert.Equal(t, []api.Phase{api.PhaseCanceled, api.PhaseSucceeded, api.PhaseCanceled, api.PhaseCanceled}, phasesOf(status))
		e.assertStopped("next", "2027-03-01 15:00")
		e.assertStopped("pending")
	}
}

func TestAnApprovalAfterTheLastWindowIsRefusedAndOneThatExpiresIsNotUsed(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", hourLong("a"))
	e.signalAt("2027-03-01 18:00", api.SignalCutover, api.Decision{At: "2028-03-06 22:00 Europe/Berlin"})
	e.signalAt("2027-03-01 19:00", api.SignalCutover, api.Decision{Expires: "1h"})
	e.signalAt("2027-03-06 23:00", api.SignalCutover, nil)
	status := e.run(warm+`windows: [{from: "2027-03-06 22:00", duration: 6h}]`+"\nvms: [a]", api.PhaseSucceeded)
	e.assertStopped("a", "2027-03-06 23:00")
	assert.Contains(t, status.Notices[0].Message, "No window after")
}

func TestAWaveThatIsNotValidIsRefusedWithAllItsProblems(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", nil)
	e.env.ExecuteWorkflow(api.WorkflowWave, json.RawMessage(`{"apiVersion":"vmferry.io/v1","name":"w","source":"lab","cutOver":"auto","vms":["a","a"]}`))
	require.ErrorContains(t, e.env.GetWorkflowError(), "Write it cutover")
	require.ErrorContains(t, e.env.GetWorkflowError(), "named twice")
}

func TestAVMThatDoesNotExistFailsOnlyItselfAndItsApp(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", hourLong("a", "b", "c"))
	status := e.run(cold+approved+"apps: [{name: x, tiers: [[typo], [a]]}, {name: y, after: [x], tiers: [[b]]}]\nvms: [gone, c]", api.PhaseFailed)
	var codes []api.Code
	for _, entry := range status.Imports[:4] {
		codes = append(codes, entry.Error.Code)
	}
	assert.Equal(t, []api.Code{api.CodeVMNotFound, api.CodeAppFailed, api.CodeDependencyFailed, api.CodeVMNotFound}, codes)
	assert.Equal(t, api.PhaseSucceeded, status.Imports[4].Phase)
}

func TestAPermitThatCrossesAWithdrawalStopsNothing(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", hourLong("a"))
	e.at("2027-03-01 18:00", func() {
		assert.NoError(t, e.env.SignalWorkflowByID("import-lab-a", api.SignalWithdraw, nil))
		assert.NoError(t, e.env.SignalWorkflowByID("import-lab-a", membership.SignalPermit, consent.Permit{Number: 2, Task: schedule.Cutover, Approval: &api.Approval{}}))
	})
	e.signalAt("2027-03-05 12:00", api.SignalCancel, nil)
	e.run(warm+approved+nightly+"vms: [a]", api.PhaseCanceled)
	e.assertStopped("a")
}

func TestARollbackThatCrossesTheCommitIsNotLost(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", map[string]*guest{"committing": {copyTime: time.Hour, commitTime: time.Hour}, "done": {copyTime: time.Hour}, "copying": {copyTime: 9 * time.Hour}})
	e.signalAt("2027-03-01 13:30", api.SignalRollback, nil)
	status := e.run(cold+approved+"vms: [committing, done, copying]", api.PhaseCanceled)
	assert.Equal(t, []api.Phase{api.PhaseRolledBack, api.PhaseRolledBack, api.PhaseCanceled}, phasesOf(status))
}

func TestAWarmCutoverThatIsPutOffSpendsTheBudget(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", map[string]*guest{"a": {copyTime: 2 * time.Hour, fails: "WaitForSourceOff"}, "b": {copyTime: time.Hour}})
	e.signalAt("2027-03-05 12:00", api.SignalCancel, nil)
	e.run(warm+approved+nightly+"maxConcurrent: 1\nfailureBudget: 0\nvms: [a, b]", api.PhaseCanceled)
	e.assertStopped("a", "2027-03-02 02:00")
	e.assertStopped("b")
}

func TestASlowerMeasuredRateHoldsBackColdCopiesAndDiscardsNoWarmOne(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", hourLong("a", "b"))
	e.pace = &activities.Pace{DiskRate: gib / 6000.0}
	status := e.run(warm+approved+nightly+"vms: [a, {vm: b, warm: false}]", api.PhaseFailed)
	e.assertStopped("a", "2027-03-02 02:00")
	assert.Equal(t, api.CodeWindowUnavailable, status.Imports[1].Error.Code)
}
