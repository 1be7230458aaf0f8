package vmimport_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

// updateAt sends one, and returns where its outcome will be.
func (s *site) updateAt(at time.Duration, name string, payload any) *error {
	outcome := errors.New("no answer")
	s.env.RegisterDelayedCallback(func() {
		s.env.UpdateWorkflow(name, fmt.Sprint(name, at), &testsuite.TestUpdateCallback{
			OnAccept: func() {}, OnReject: func(err error) { outcome = err }, OnComplete: func(_ any, err error) { outcome = err },
		}, payload)
	}, at)
	return &outcome
}

// heldBack is what the import tells a shutdown that asks.
func (s *site) heldBack() (held bool) {
	answer, err := s.env.QueryWorkflow(activities.QueryHeldBack, "default-test-workflow-id")
	if assert.NoError(s.t, err) {
		assert.NoError(s.t, answer.Get(&held))
	}
	return held
}

// runToCancel is for a source that stays off, which run would take for a fault.
func (s *site) runToCancel(in api.ImportInput) {
	s.t.Helper()
	in.Source, in.VM, in.Namespace = "lab", "web", "tenant-a"
	s.signalAt(week, api.SignalCancel, nil)
	s.env.ExecuteWorkflow(api.WorkflowImportVM, in)
	require.Equal(s.t, api.PhaseCanceled, s.status().Phase)
}

func TestARollbackThatArrivesWithTheVerdictWins(t *testing.T) {
	s := newSite(t)
	s.after["VerifyTarget"] = func(int) error {
		s.env.SignalWorkflowSkippingWorkflowTask(api.SignalRollback, nil)
		return nil
	}
	s.run(auto, api.PhaseRolledBack)
}

func TestAWithdrawalHoldsBackAGuestThatWasStoppedByHand(t *testing.T) {
	for _, during := range []string{"Preflight", "Recheck", "RunHooks"} {
		t.Run(during, func(t *testing.T) {
			s := newSite(t)
			s.before[during] = func(call int) error {
				if call == 1 {
					s.sourceOn = false
					s.env.SignalWorkflow(api.SignalWithdraw, nil)
				}
				return nil
			}
			s.runToCancel(api.ImportInput{Cutover: api.CutoverAuto, Hooks: api.Hooks{BeforeShutdown: []string{"drain"}}})
			assert.Zero(t, s.calls["RequestShutdown"])
		})
	}
}

func TestAWithdrawalHoldsBackASourceThatNeededNoApprovalUntilItGetsOne(t *testing.T) {
	s := newSite(t)
	s.sourceOn = false
	s.before["WaitForPlan"] = failTimes(3)
	s.signalAt(time.Second, api.SignalWithdraw, nil)
	s.env.RegisterDelayedCallback(func() { assert.Zero(t, s.calls["RequestShutdown"]) }, time.Hour)
	s.signalAt(2*time.Hour, api.SignalCutover, nil)
	s.env.ExecuteWorkflow(api.WorkflowImportVM, api.ImportInput{Source: "lab", VM: "web", Namespace: "tenant-a"})
	assert.Equal(t, api.PhaseSucceeded, s.status().Phase)
	assert.False(t, s.env.Now().Before(epoch.Add(2*time.Hour)))
}

func TestAWithdrawalReachesAShutdownThatIsScheduled(t *testing.T) {
	s := newSite(t)
	held := false
	s.before["RequestShutdown"] = func(call int) error {
		if held {
			return permanently(activities.CodeHeldBack)(call)
		}
		return failTimes(4)(call)
	}
	s.env.RegisterDelayedCallback(func() { assert.False(t, s.heldBack()) }, time.Second/2)
	answer := s.updateAt(time.Second, api.SignalWithdraw, api.Decision{By: "alice"})
	s.env.RegisterDelayedCallback(func() { held = s.heldBack() }, 2*time.Second)
	s.signalAt(week, api.SignalCancel, nil)
	status := s.run(auto, api.PhaseCanceled)
	require.NoError(t, *answer)
	assert.Empty(t, s.stoppedAt)
	assert.Contains(t, fmt.Sprint(status.Notices), "withdrawn by alice")
}

func TestAWithdrawalThatTheShutdownOvertakesIsRefused(t *testing.T) {
	s := newSite(t)
	s.before["RequestShutdown"] = failTimes(4)
	answer := s.updateAt(time.Second, api.SignalWithdraw, api.Decision{})
	status := s.run(auto, api.PhaseSucceeded)
	require.ErrorContains(t, *answer, "use cancel")
	assert.Contains(t, fmt.Sprint(status.Notices), "too late")
}

func TestACancelIsRefusedWhileNobodyKnowsWhetherTheCommitLanded(t *testing.T) {
	s := newSite(t)
	s.after["Commit"] = permanently(api.CodePermissionDenied)
	s.before["TurnBack"] = failTimes(4)
	answer := s.updateAt(time.Second, api.SignalCancel, api.Decision{})
	s.run(auto, api.PhaseSucceeded)
	require.ErrorContains(t, *answer, "Refused")
}

func TestAnUnknownSignalGetsANoticeThatNamesTheRightOne(t *testing.T) {
	for sent, want := range map[string]string{
		"approve": "Send cutover", "Cutover": "Send cutover", "pause": "Send withdraw", "withdraw-approval": "Send withdraw", "abort": "Send cancel",
		"frobnicate": "cutover, withdraw, cancel, rollback, accept",
	} {
		s := newSite(t)
		s.signalAt(time.Minute, sent, 7)
		s.signalAt(time.Minute, "__temporal_reserved", nil)
		s.signalAt(week, api.SignalCancel, nil)
		assert.Regexp(t, sent+".*"+want, fmt.Sprint(s.run(api.ImportInput{}, api.PhaseCanceled).Notices))
	}
}

func TestTheUpdateApproveIsRefusedWithTheRightName(t *testing.T) {
	s := newSite(t)
	answer := s.updateAt(time.Minute, "approve", api.Decision{})
	s.signalAt(week, api.SignalCancel, nil)
	s.run(api.ImportInput{}, api.PhaseCanceled)
	require.ErrorContains(t, *answer, "Send cutover")
}

func TestARecoveryNotesAnUnknownSignalAndDoesNotPretendToCancel(t *testing.T) {
	s := newSite(t)
	s.sourceOn, s.wasOn, s.committed = false, true, true
	s.before["Reopen"] = failTimes(3)
	s.signalAt(time.Second, "roll-back", nil)
	answer := s.updateAt(time.Second, api.SignalCancel, api.Decision{})
	s.env.ExecuteWorkflow(api.WorkflowRecover, api.ImportRef{ID: "import"})
	assert.Regexp(t, "roll-back.*Send rollback", fmt.Sprint(s.status().Notices))
	require.ErrorContains(t, *answer, "Refused")
}

func TestAnUnknownSignalIsNotLostWithItsHistory(t *testing.T) {
	s := newSite(t)
	s.env.RegisterDelayedCallback(func() { s.env.SignalWorkflowSkippingWorkflowTask("approve", nil) }, time.Hour)
	s.env.RegisterDelayedCallback(func() { s.env.SetContinueAsNewSuggested(true) }, 2*time.Hour)
	s.env.ExecuteWorkflow(api.WorkflowImportVM, api.ImportInput{Source: "lab", VM: "web", Namespace: "tenant-a"})
	var continued *workflow.ContinueAsNewError
	require.ErrorAs(t, s.env.GetWorkflowError(), &continued)
	assert.Contains(t, string(continued.Input.GetPayloads()[1].GetData()), "Send cutover")
}
