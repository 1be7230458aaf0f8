package wave

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/workflows/inbox"
	"github.com/vmferry/vmferry/workflows/step"
)

var stepRelease = step.New(activities.ReleaseHolds, step.Quick, api.CodeStepFailed, "Note the release in the records", "")

// Release lets later waves take VMs that are held. It is no signal, because a hold outlives every wave.
func (w Workflows) Release(ctx workflow.Context, input json.RawMessage) (api.Released, error) {
	ref, failure := inbox.Read[api.ImportRef](input)
	if failure != nil {
		return api.Released{}, step.AsError(failure)
	}
	released, failure := stepRelease.Run(ctx, step.Silent(w.Timing), ref)
	return released, step.AsError(failure)
}
