package upload_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/engine/engines"
	"github.com/vmferry/vmferry/internal/rules/timing"
	"github.com/vmferry/vmferry/workflows"
)

// uploadWhile runs an upload whose steps all succeed, and calls meanwhile while the step slow is being retried.
func uploadWhile(t *testing.T, slow string, meanwhile func(*testsuite.TestWorkflowEnvironment)) (status api.ImportStatus) {
	t.Helper()
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestWorkflowEnvironment()
	workflows.Register(env, timing.Default(), true, engines.All)
	env.RegisterDynamicActivity(func(ctx context.Context, _ converter.EncodedValues) (any, error) {
		if info := activity.GetInfo(ctx); info.ActivityType.Name == slow && info.Attempt < 5 {
			return nil, errors.New("connection reset")
		}
		return nil, nil
	}, activity.DynamicRegisterOptions{})
	env.RegisterDelayedCallback(func() { meanwhile(env) }, 2*time.Second)
	env.ExecuteWorkflow(api.WorkflowUpload, api.UploadInput{File: "a.raw", Fingerprint: "f", Namespace: "tenant-a", Name: "a", CPUs: 1, MemoryMiB: 512, DiskBytes: []int64{1}})
	answer, err := env.QueryWorkflow(api.QueryStatus)
	require.NoError(t, err)
	require.NoError(t, answer.Get(&status))
	return status
}

func TestACancelIsDoneOrRefused(t *testing.T) {
	for slow, want := range map[string]api.Phase{"CreateInstance": api.PhaseCanceled, "CommitUpload": api.PhaseSucceeded, "Close": api.PhaseSucceeded} {
		t.Run(slow, func(t *testing.T) {
			answer := errors.New("no answer")
			status := uploadWhile(t, slow, func(env *testsuite.TestWorkflowEnvironment) {
				env.UpdateWorkflow(api.SignalCancel, "cancel", &testsuite.TestUpdateCallback{
					OnAccept: func() {}, OnReject: func(err error) { answer = err }, OnComplete: func(_ any, err error) { answer = err },
				}, api.Decision{})
			})
			require.Equal(t, want, status.Phase, status.Error)
			if want == api.PhaseCanceled {
				require.NoError(t, answer)
			} else {
				require.ErrorContains(t, answer, "delete the VMInstance")
			}
		})
	}
}

func TestAnUploadNamesTheOneSignalThatItTakes(t *testing.T) {
	status := uploadWhile(t, "CreateInstance", func(env *testsuite.TestWorkflowEnvironment) {
		env.SignalWorkflow("approve", nil)
		env.SignalWorkflow(api.SignalSent, nil)
	})
	require.Len(t, status.Notices, 1)
	assert.Contains(t, fmt.Sprint(status.Notices), "It takes: cancel.")
}
