package wave_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/api/sdk/v1"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

func (e *estate) page() string {
	var metadata sdk.WorkflowMetadata
	answer, err := e.env.QueryWorkflow("__temporal_workflow_metadata")
	if assert.NoError(e.t, err) {
		assert.NoError(e.t, answer.Get(&metadata))
	}
	return metadata.GetCurrentDetails()
}

// heldBack is what the wave tells the shutdown of a VM that asks.
func (e *estate) heldBack(vm string) (held bool) {
	answer, err := e.env.QueryWorkflow(activities.QueryHeldBack, api.ImportID("lab", vm))
	if assert.NoError(e.t, err) {
		assert.NoError(e.t, answer.Get(&held))
	}
	return held
}

func TestAHoldThatCannotBeFollowedPausesTheWaveAndSaysWhy(t *testing.T) {
	for _, c := range []struct {
		signal   string
		decision api.Decision
		why      string
	}{
		{api.SignalWithdraw, api.Decision{VM: "typo"}, "no VM"},
		{api.SignalDefer, api.Decision{App: "typo"}, "no app"},
		{api.SignalPause, api.Decision{VM: "typo"}, "no VM"},
		{api.SignalCancel, api.Decision{VM: "typo"}, "no VM"},
		{api.SignalRollback, api.Decision{App: "typo"}, "no app"},
		{api.SignalDefer, api.Decision{At: "2028-03-06 22:00 Europe/Berlin"}, "No window after"},
	} {
		t.Run(c.signal, func(t *testing.T) {
			e := newEstate(t, "2027-03-01 12:00", hourLong("a"))
			e.signalAt("2027-03-01 18:00", c.signal, c.decision)
			e.at("2027-03-01 18:01", func() {
				assert.Equal(t, api.PhasePaused, e.status().Phase)
				assert.Contains(t, e.status().WaitingFor, c.why)
				assert.Regexp(t, "(?s)"+c.why+".*--name resume", e.page())
			})
			e.signalAt("2027-03-06 23:00", api.SignalResume, nil)
			e.run(cold+approved+`windows: [{from: "2027-03-06 22:00", duration: 6h}]`+"\nvms: [a]", api.PhaseSucceeded)
			e.assertStopped("a", "2027-03-06 23:00")
		})
	}
}

func TestAShutdownThatAsksHearsOfAHoldBeforeTheWaveHasPassedItOn(t *testing.T) {
	for _, hold := range []string{api.SignalPause, api.SignalDefer, api.SignalWithdraw, api.SignalCancel} {
		queued := func() *guest { return &guest{copyTime: time.Hour, slotsFrom: moment("2027-03-01 13:00")} }
		e := newEstate(t, "2027-03-01 12:00", map[string]*guest{"a": queued(), "b": queued()})
		e.at("2027-03-01 12:20", func() { assert.False(t, e.heldBack("a")) })
		e.signalAt("2027-03-01 12:30", hold, api.Decision{VM: "a"})
		e.at("2027-03-01 12:31", func() { assert.Equal(t, []bool{true, false}, []bool{e.heldBack("a"), e.heldBack("b")}, hold) })
		e.signalAt("2027-03-02 12:00", api.SignalCancel, api.Decision{VM: "a"})
		e.run(cold+approved+"vms: [a, b]", api.PhaseSucceeded)
	}
}

func TestAHoldWinsOverTheWindowThatOpensInTheSameTask(t *testing.T) {
	for _, hold := range []string{api.SignalPause, api.SignalDefer, api.SignalWithdraw, api.SignalCancel} {
		e := newEstate(t, "2027-03-01 12:00", hourLong("a"))
		e.at("2027-03-02 01:00", func() { e.env.SignalWorkflowSkippingWorkflowTask(hold, nil) })
		e.signalAt("2027-03-02 12:00", api.SignalCancel, nil)
		e.run(warm+approved+nightly+"vms: [a]", api.PhaseCanceled)
		e.assertStopped("a")
	}
}

func TestAWaveNamesTheRightSignalOnItsPageAtOnce(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", hourLong("a"))
	e.signalAt("2027-03-01 13:00", "approve", nil)
	e.signalAt("2027-03-01 13:00", api.SignalCutover, api.Decision{VM: "typo"})
	e.at("2027-03-01 13:01", func() {
		assert.Regexp(t, "approve.*Send cutover", e.page())
		assert.Contains(t, e.page(), "no VM")
		assert.Equal(t, api.PhaseAwaitingCutover, e.status().Phase)
	})
	e.signalAt("2027-03-01 14:00", api.SignalCutover, nil)
	assert.NotContains(t, fmt.Sprint(e.run(cold+"vms: [a]", api.PhaseSucceeded).Notices), "import-report")
}

func TestAnApprovalOfAWaveWithNoWindowsExpires(t *testing.T) {
	for name, approval := range map[string]string{"by a person": "", "by the file": "cutover: 2027-03-01 13:00 Europe/Berlin\n"} {
		t.Run(name, func(t *testing.T) {
			e := newEstate(t, "2027-03-01 12:00", map[string]*guest{"long": {copyTime: 6 * time.Hour}, "next": {copyTime: time.Hour}})
			if approval == "" {
				e.signalAt("2027-03-01 13:00", api.SignalCutover, nil)
			}
			e.at("2027-03-01 17:01", func() {
				assert.Contains(t, fmt.Sprint(e.status().Notices), "expired")
				assert.Contains(t, e.page(), "--name cutover")
				assert.Equal(t, []bool{false, true}, []bool{e.status().Imports[0].AwaitsApproval, e.status().Imports[1].AwaitsApproval})
			})
			e.signalAt("2027-03-02 12:00", api.SignalCutover, nil)
			e.run(cold+approval+"maxConcurrent: 1\nvms: [long, next]", api.PhaseSucceeded)
			e.assertStopped("long", "2027-03-01 13:00")
			e.assertStopped("next", "2027-03-02 12:00")
		})
	}
}

func TestAWavesPageOffersWhatFitsAndSaysWhoApproved(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", hourLong("a"))
	offers := func(when string, want ...string) {
		e.at(when, func() {
			var got []string
			for _, signal := range []string{"cutover", "withdraw", "defer", "pause", "resume", "cancel", "rollback", "accept"} {
				if strings.Contains(e.page(), "--name "+signal) {
					got = append(got, signal)
				}
			}
			assert.Equal(t, want, got, when)
		})
	}
	offers("2027-03-01 12:30", "cutover", "pause", "cancel")
	e.signalAt("2027-03-01 13:00", api.SignalCutover, api.Decision{By: "alice", Ticket: "CHG-7"})
	offers("2027-03-01 13:30", "withdraw", "defer", "pause", "cancel")
	e.at("2027-03-01 13:31", func() {
		assert.Regexp(t, `\*\*Approval:\*\* .*by alice.*ticket CHG-7`, e.page())
		assert.Regexp(t, `--input '\{"by":.*"ticket":`, e.page())
		assert.Contains(t, e.page(), "import-lab-a")
		assert.Contains(t, e.page(), "Terminated")
	})
	e.signalAt("2027-03-01 14:00", api.SignalPause, api.Decision{VM: "a"})
	offers("2027-03-01 14:30", "withdraw", "defer", "pause", "resume", "cancel")
	e.signalAt("2027-03-01 15:00", api.SignalResume, api.Decision{VM: "a"})
	e.run(cold+nightly+"vms: [a]", api.PhaseSucceeded)
	assert.Regexp(t, `^\*\*As of:\*\* 2027-03-02`, e.page())
	assert.NotContains(t, e.page(), "--name")
}

func TestTheRollbackOfAnAppSaysThatItTakesNoSignals(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", nil)
	e.env.RegisterDelayedCallback(func() { e.env.SignalWorkflow(api.SignalCancel, nil) }, 0)
	e.env.ExecuteWorkflow(api.WorkflowRollbackApp, api.AppRef{Wave: "wave", App: "shop"})
	assert.Contains(t, fmt.Sprint(e.status().Notices), "It takes no signals")
}
