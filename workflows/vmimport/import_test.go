package vmimport_test

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/sdk/v1"
	"pgregory.net/rapid"

	"github.com/vmferry/vmferry/api"
	_ "github.com/vmferry/vmferry/internal/testkit/seeded"
	"github.com/vmferry/vmferry/workflows/step"
)

const week = 7 * 24 * time.Hour

var auto = api.ImportInput{Cutover: api.CutoverAuto}

func at(offset time.Duration) string { return epoch.Add(offset).Format(time.RFC3339) }

func TestTheSourceRunsUntilApprovalAndNoPlanIdlesMeanwhile(t *testing.T) {
	s := newSite(t)
	s.env.RegisterDelayedCallback(func() {
		assert.Equal(t, api.PhaseAwaitingCutover, s.status().Phase)
		assert.False(t, s.planned)
	}, time.Hour)
	s.signalAt(3*week, api.SignalCutover, nil)
	s.run(api.ImportInput{}, api.PhaseSucceeded)
	assert.Equal(t, []time.Duration{3 * week}, s.stoppedAt)
	assert.Equal(t, []time.Duration{0, 3 * week}, s.plannedAt)
}

func TestATimedCutoverIsPlannedAheadSoThatItStartsOnTime(t *testing.T) {
	s := newSite(t)
	s.run(api.ImportInput{Cutover: "2027-03-06 23:00 Europe/Berlin"}, api.PhaseSucceeded)
	assert.Equal(t, []time.Duration{10 * time.Hour}, s.stoppedAt)
	assert.Equal(t, []time.Duration{0, 10*time.Hour - 5*time.Minute}, s.plannedAt)
}

func TestAnEarlyApprovalIsKeptUnlessItExpires(t *testing.T) {
	for expires, stops := range map[string]bool{"": true, "1h": true, "30s": false} {
		s := newSite(t)
		s.before["WaitForPlan"] = failTimes(8) // about 90 s of retries
		s.signalAt(time.Second, api.SignalCutover, api.Decision{Expires: expires})
		s.signalAt(week, api.SignalCancel, nil)
		if stops {
			s.run(api.ImportInput{}, api.PhaseSucceeded)
		} else {
			assert.Contains(t, fmt.Sprint(s.run(api.ImportInput{}, api.PhaseCanceled).Notices), "expired")
			assert.Empty(t, s.stoppedAt)
		}
	}
}

// Whatever is approved, repeated and withdrawn, the source stops at the first moment that an approval is in force.
func TestTheShutdownFollowsTheStandingApproval(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		s := newSite(t)
		var now, standing, want time.Duration
		for range rapid.IntRange(0, 5).Draw(r, "decisions") {
			now += time.Duration(rapid.IntRange(1, 40).Draw(r, "gap"))*time.Minute + time.Second
			if want == 0 && standing != 0 && standing < now {
				want = standing
			}
			if rapid.Bool().Draw(r, "withdraw") {
				standing = 0
				s.signalAt(now, api.SignalWithdraw, nil)
				continue
			}
			due := now + time.Duration(rapid.IntRange(1, 60).Draw(r, "ahead"))*time.Minute
			s.signalAt(now, api.SignalCutover, api.Decision{At: at(due)})
			standing = cmp.Or(standing, due)
		}
		s.signalAt(week, api.SignalCancel, nil)
		if want = cmp.Or(want, standing); want == 0 {
			s.run(api.ImportInput{}, api.PhaseCanceled)
			require.Empty(r, s.stoppedAt)
		} else {
			s.run(api.ImportInput{}, api.PhaseSucceeded)
			require.Equal(r, []time.Duration{want}, s.stoppedAt)
		}
	})
}

func TestAWithdrawalDuringTheLastChecksStopsTheShutdown(t *testing.T) {
	s := newSite(t)
	s.before["Recheck"] = failTimes(3)
	s.signalAt(2*time.Second, api.SignalWithdraw, nil)
	s.signalAt(week, api.SignalCancel, nil)
	s.run(auto, api.PhaseCanceled)
	assert.Empty(t, s.stoppedAt)
}

func TestALateApprovalIsNotedAsIgnored(t *testing.T) {
	s := newSite(t)
	s.before["WaitForCopy"] = failTimes(3)
	s.signalAt(2*time.Second, api.SignalCutover, api.Decision{By: "late"})
	status := s.run(auto, api.PhaseSucceeded)
	assert.Contains(t, fmt.Sprint(status.Notices), "A cutover signal was ignored. It is too late")
	assert.Empty(t, status.Approval.By)
}

var stepsBeforeTheCommit = []string{
	"Resolve", "Preflight", "EnsureProviders", "CreatePlan", "WaitForPlan", "Recheck", "RequestShutdown", "WaitForSourceOff",
	"StartCopy", "WaitForCopy", "HandOffDisks", "CreateInstance",
}

func TestAStepThatFailsAfterTakingEffectIsUndone(t *testing.T) {
	for _, name := range stepsBeforeTheCommit {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.after[name] = permanently(api.CodePermissionDenied)
			failure := s.run(auto, api.PhaseFailed).Error
			assert.Equal(t, api.CodePermissionDenied, failure.Code)
			assert.Regexp(t, `^No\. .*[Tt]he source (is|was)`, failure.Message)
			assert.Equal(t, 1, s.calls[name], "a permanent fault is not retried")
		})
	}
}

func TestEitherCancelUndoesAnyStep(t *testing.T) {
	for _, name := range stepsBeforeTheCommit {
		for _, bySignal := range []bool{true, false} {
			t.Run(fmt.Sprint(name, bySignal), func(t *testing.T) {
				s := newSite(t)
				s.after[name] = failTimes(5)
				if bySignal {
					s.signalAt(2*time.Second, api.SignalCancel, nil)
				} else {
					s.env.RegisterDelayedCallback(s.env.CancelWorkflow, 2*time.Second)
				}
				s.run(auto, api.PhaseCanceled)
			})
		}
	}
}

func TestAFaultThatNeverPassesEndsWithTheStepsCode(t *testing.T) {
	s := newSite(t)
	s.before["CreateInstance"] = failTimes(1000)
	failure := s.run(auto, api.PhaseFailed).Error
	assert.Equal(t, api.CodeHandoffFailed, failure.Code)
	assert.Regexp(t, "connection reset.*The source is running", failure.Message)
}

func TestACommitThatSeemedToFailIsNotUndone(t *testing.T) {
	s := newSite(t)
	s.after["Commit"] = failTimes(1000)
	assert.Nil(t, s.run(auto, api.PhaseSucceeded).Error)
}

func TestACancelAfterTheCommitIsIgnored(t *testing.T) {
	s := newSite(t)
	s.before["VerifyTarget"] = failTimes(5)
	s.signalAt(2*time.Second, api.SignalCancel, nil)
	s.env.RegisterDelayedCallback(s.env.CancelWorkflow, 3*time.Second)
	assert.Contains(t, fmt.Sprint(s.run(auto, api.PhaseSucceeded).Notices), "use rollback")
}

func TestTheSourceIsRestoredBeforeAnythingIsDeleted(t *testing.T) {
	s := newSite(t)
	s.before["CreateInstance"] = permanently(api.CodeTargetMismatch)
	s.before["StopTransfer"] = permanently(api.CodeCleanupFailed)
	s.before["DeleteTransfer"] = func(int) error {
		assert.True(t, s.sourceOn)
		s.sourceOn = false // a Forklift that was slow to stop shuts it down
		return nil
	}
	s.run(auto, api.PhaseFailed)
}

func TestARestoreThatFailsStaysOpenAndKeepsTrying(t *testing.T) {
	s := newSite(t)
	s.before["WaitForCopy"] = permanently(api.CodeTransferStalled)
	s.before["RestoreSource"] = func(call int) error {
		if call < 8 {
			return permanently(api.CodeLoginFailed)(call)
		}
		return nil
	}
	looked := false
	s.env.RegisterDelayedCallback(func() {
		status := s.status()
		assert.Equal(t, api.PhaseNeedsAttention, status.Phase)
		assert.Equal(t, api.CodeLoginFailed, status.Error.Code)
		looked = true
	}, 10*time.Second)
	assert.Equal(t, api.CodeTransferStalled, s.run(auto, api.PhaseFailed).Error.Code)
	assert.True(t, looked)
}

func TestAHeldImportSucceedsWhenTheGuestComesUp(t *testing.T) {
	s := newSite(t)
	s.before["VerifyTarget"] = func(call int) error {
		if call < 5 {
			return permanently(api.CodeVerificationFailed)(call)
		}
		return nil
	}
	assert.Contains(t, s.run(auto, api.PhaseSucceeded).Message, "is running")
}

func TestARollbackWithNoSourceToGoBackToLeavesTheTargetRunning(t *testing.T) {
	s := newSite(t)
	s.before["VerifyTarget"] = failTimes(4)
	s.before["BeginRollback"] = permanently(api.CodeVMNotFound)
	s.signalAt(2*time.Second, api.SignalRollback, nil)
	assert.Contains(t, fmt.Sprint(s.run(auto, api.PhaseSucceeded).Notices), "The rollback was refused")
}

func TestATargetThatWasNeverStartedCannotBeAccepted(t *testing.T) {
	s := newSite(t)
	s.before["StartTarget"] = failTimes(step.QuickAttempts + 6)
	s.env.RegisterDelayedCallback(func() {
		assert.Equal(t, api.CodeStartFailed, s.status().Error.Code)
		s.env.SignalWorkflow(api.SignalAccept, nil)
	}, 220*time.Second)
	assert.Contains(t, fmt.Sprint(s.run(auto, api.PhaseSucceeded).Notices), "has not been started")
}

func TestASourceThatIsOnAfterTheCommitIsAlwaysAWarningOfTwoCopies(t *testing.T) {
	s := newSite(t)
	s.before["StartTarget"] = permanently(api.CodeSourceChanged)
	var message string
	s.env.RegisterDelayedCallback(func() {
		message = s.status().Error.Message
		s.env.SignalWorkflow(api.SignalRollback, nil)
	}, 5*time.Second)
	s.run(auto, api.PhaseRolledBack)
	assert.Contains(t, message, "BOTH COPIES MAY BE RUNNING")
}

func TestARollbackThatSeemedRefusedButHadBegunIsFinished(t *testing.T) {
	s := newSite(t)
	s.before["BeginRollback"] = failTimes(1000)
	s.before["VerifyTarget"] = func(call int) error {
		if s.calls["BeginRollback"] > 0 {
			return permanently(api.CodeCanceled)(call)
		}
		return failTimes(1000)(call)
	}
	s.signalAt(2*time.Second, api.SignalRollback, nil)
	s.run(auto, api.PhaseRolledBack)
}

func TestAnEarlierExpiryIsNotTakenForARepeat(t *testing.T) {
	s := newSite(t)
	s.signalAt(time.Second, api.SignalCutover, api.Decision{At: at(time.Hour), Expires: "4h"})
	s.signalAt(2*time.Second, api.SignalCutover, api.Decision{At: at(time.Hour), Expires: "1h"})
	assert.Contains(t, fmt.Sprint(s.run(api.ImportInput{}, api.PhaseSucceeded).Notices), "on other terms")
}

func TestTheWebUIShowsNamesAsTextAndTheExactSignal(t *testing.T) {
	s := newSite(t)
	var page string
	s.env.RegisterDelayedCallback(func() {
		answer, err := s.env.QueryWorkflow("__temporal_workflow_metadata")
		require.NoError(t, err)
		var metadata sdk.WorkflowMetadata
		require.NoError(t, answer.Get(&metadata))
		page = metadata.GetCurrentDetails()
		s.env.SignalWorkflow(api.SignalCutover, nil)
	}, time.Minute)
	s.run(api.ImportInput{}, api.PhaseSucceeded)
	assert.Contains(t, page, `**Source:** \*web\*`)
	assert.Contains(t, page, "temporal workflow signal --namespace default-test-namespace --name cutover \\\n      --workflow-id default-test-workflow-id")
}
