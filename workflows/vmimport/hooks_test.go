package vmimport_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

func TestAWithdrawalDuringAHookLeavesTheSourceOnAndTheNextTryRunsItAgain(t *testing.T) {
	s := newSite(t)
	var runs []activities.HooksInput
	s.seen = func(name string, input json.RawMessage) {
		var in activities.HooksInput
		if name == "RunHooks" && assert.NoError(t, json.Unmarshal(input, &in)) {
			runs = append(runs, in)
		}
	}
	s.before["RunHooks"] = func(call int) error {
		s.env.SignalWorkflow(map[bool]string{true: api.SignalWithdraw, false: api.SignalCutover}[call == 1], nil)
		return nil
	}
	s.run(api.ImportInput{Cutover: api.CutoverAuto, Hooks: api.Hooks{BeforeShutdown: []string{"drain"}}}, api.PhaseSucceeded)
	if assert.Len(t, runs, 3) {
		assert.Equal(t, []api.HookPoint{api.HookBeforeShutdown, api.HookAfterRollback, api.HookBeforeShutdown}, []api.HookPoint{runs[0].Point, runs[1].Point, runs[2].Point})
		assert.NotEqual(t, runs[0].Try, runs[2].Try)
	}
}

func TestAHookThatCannotEvenStartHoldsTheImportOnce(t *testing.T) {
	s := newSite(t)
	s.before["RunHooks"] = permanently(api.CodeHookInvalid)
	s.signalAt(time.Minute, api.SignalAccept, nil)
	s.run(api.ImportInput{Cutover: api.CutoverAuto, Hooks: api.Hooks{AfterStart: []string{"dns"}}}, api.PhaseSucceeded)
	assert.Equal(t, 2, s.calls["VerifyTarget"])
}
