package wave_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/vmferry/vmferry/api"
)

func TestWhatIsLeftAloneSpendsNoBudgetAndIsNoSuccess(t *testing.T) {
	for _, c := range []struct {
		code          api.Code
		batch         string
		entry, result api.Phase
	}{
		{api.CodeReleaseNeeded, "", api.PhaseHeld, api.PhaseFailed},
		{api.CodeReleaseNeeded, "batch: 1\n", api.PhaseHeld, api.PhaseSucceeded},
		{api.CodeSourceChanged, "batch: 1\n", api.PhaseFailed, api.PhaseFailed},
	} {
		e := newEstate(t, "2027-03-01 12:00", hourLong("back", "next"))
		e.guests["back"].leftAlone = c.code
		status := e.run(cold+approved+c.batch+"failureBudget: 0\nvms: [back, next]", c.result)
		assert.Equal(t, []api.Phase{c.entry, api.PhaseSucceeded}, phasesOf(status))
		e.assertStopped("back")
	}
}

func TestABatchWithOnlyHeldVMsLeftDoesNotSayThatAllAreImported(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", hourLong("back"))
	e.guests["back"].leftAlone = api.CodeReleaseNeeded
	assert.Equal(t, api.CodeReleaseNeeded, e.run(cold+approved+"batch: 5\nvms: [back]", api.PhaseFailed).Error.Code)
}

func TestWhatRanWhenTheWaveTookItOnKeepsItsWindowAndIsStarted(t *testing.T) {
	e := newEstate(t, "2027-03-01 12:00", hourLong("db", "idle"))
	e.guests["idle"].off = true
	e.at("2027-03-01 13:00", func() { e.guests["db"].off = true })
	e.signalAt("2027-03-02 12:00", api.SignalCutover, nil)
	e.at("2027-03-03 01:59", func() {
		assert.Equal(t, []api.Phase{api.PhaseAwaitingCutover, api.PhaseSucceeded}, phasesOf(e.status()))
	})
	status := e.run("defaults: {namespace: tenant-a, checks: [agent]}\n"+nightly+"vms: [db, idle]", api.PhaseSucceeded)
	assert.Equal(t, []bool{true, false}, []bool{e.guests["db"].targetOn, e.guests["idle"].targetOn})
	assert.Equal(t, []bool{false, true}, []bool{status.Imports[0].Unverified, status.Imports[1].Unverified})
	assert.Equal(t, "2 of 2 VMs imported, 1 of them not verified.", status.Message)
}
