package direct

import (
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/workflows/step"
)

var stepCopy = step.New(CopyDisks, step.Streaming, api.CodeStepFailed, "Stream the disks from ESXi to the staged volumes", "the disk transfer")

// NewDriver implements engine.WorkflowSide.
func (Engine) NewDriver(job engine.Job) engine.Driver { return driver{job} }

type driver struct{ engine.Job }

func (d driver) Prepare(ctx workflow.Context, _ bool) (string, *api.Error) {
	prepared, failure := engine.PrepareDisks.Run(ctx, d.Status, d.Ref)
	return prepared.CopyKey, failure
}

func (d driver) Validate(ctx workflow.Context) *api.Error {
	return engine.PrepareDisks.Do(ctx, d.Status, d.Ref)
}

func (d driver) Copy(ctx workflow.Context) *api.Error {
	sent, failure := stepCopy.Run(ctx, d.Status, d.Ref)
	d.Status.ShowProgress(ctx, engine.Progress{Copy: sent.Progress})
	d.Status.ShowChecksums(ctx, sent.Checksums)
	return failure
}

// Discard keeps the staged volumes. Some may be finished, and the next Prepare replaces those that no longer fit.
func (driver) Discard(workflow.Context) *api.Error { return nil }

func (driver) State() any { return nil }
