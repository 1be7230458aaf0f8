package wave

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/workflows/inbox"
	"github.com/vmferry/vmferry/workflows/step"
)

var (
	stepRelease      = step.New(activities.ReleaseHolds, step.Quick, api.CodeStepFailed, "Note the release in the records", "")
	stepCheckImports = step.New(activities.CheckImports, step.Watching, api.CodeStepFailed, "Check each VM, cold and warm", "")
	stepFindImports  = step.New(activities.FindWaveImports, step.Quick, api.CodeStepFailed, "Read the records", "")
	stepPrepareRetry = step.New(activities.PrepareRetry, step.Converging, api.CodeStepFailed, "Remove the old targets and release the VMs", "")
)

// Release lets later waves take VMs that are held. It is no signal, because a hold outlives every wave.
func (w Workflows) Release(ctx workflow.Context, input json.RawMessage) (api.Released, error) {
	return runOneStep(ctx, w, stepRelease, input)
}

// CheckImports says what CheckWave would of each VM, before there is a wave. It changes nothing.
func (w Workflows) CheckImports(ctx workflow.Context, input json.RawMessage) (api.ImportChecks, error) {
	return runOneStep(ctx, w, stepCheckImports, input)
}

// FindWaveImports lists a wave's imports for a caller that has Temporal and no kubeconfig.
func (w Workflows) FindWaveImports(ctx workflow.Context, input json.RawMessage) (api.WaveImports, error) {
	return runOneStep(ctx, w, stepFindImports, input)
}

// PrepareRetry clears the way for another import of a VM or an app, and says what to start.
func (w Workflows) PrepareRetry(ctx workflow.Context, input json.RawMessage) (api.Retry, error) {
	return runOneStep(ctx, w, stepPrepareRetry, input)
}

// runOneStep is the whole of a workflow that reads its input and hands it to one activity.
func runOneStep[In interface{ Validate() *api.Error }, Out any](ctx workflow.Context, w Workflows, s step.Step[In, Out], input json.RawMessage) (out Out, err error) {
	in, failure := inbox.Read[In](input)
	if failure == nil {
		out, failure = s.Run(ctx, step.Silent(w.Timing), in)
	}
	return out, step.AsError(failure)
}
