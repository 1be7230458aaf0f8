// Package workflows decides what happens when. It does no I/O: every effect is an activity.
//
// Running histories replay through this code. Read docs/upgrading.md before
// changing which activities, timers or search attributes a workflow uses.
package workflows

import (
	"encoding/json"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/payload"
	"github.com/vmferry/vmferry/internal/rules/timing"
)

// definitions holds a worker's settings. Its methods are the workflows.
type definitions struct {
	// Timing sets the lengths of timeouts, which replay does not compare. See settings for the rest.
	Timing timing.Timing
	// SearchAttributes is true when the Temporal namespace has vmferry's. Each run records it.
	SearchAttributes bool
}

// Registry is a worker, a replayer or a test environment.
type Registry interface {
	RegisterWorkflowWithOptions(workflow any, options workflow.RegisterOptions)
}

// Register adds every workflow under its public name. searchAttributes says whether the Temporal namespace has vmferry's.
func Register(registry Registry, t timing.Timing, searchAttributes bool) {
	w := definitions{Timing: t, SearchAttributes: searchAttributes}
	registry.RegisterWorkflowWithOptions(w.notify, workflow.RegisterOptions{Name: api.WorkflowNotify})
	registry.RegisterWorkflowWithOptions(w.checkWave, workflow.RegisterOptions{Name: api.WorkflowCheckWave})
	registry.RegisterWorkflowWithOptions(w.rollbackApp, workflow.RegisterOptions{Name: api.WorkflowRollbackApp})
	registry.RegisterWorkflowWithOptions(w.importVM, workflow.RegisterOptions{Name: api.WorkflowImportVM})
	registry.RegisterWorkflowWithOptions(w.resolveVM, workflow.RegisterOptions{Name: api.WorkflowResolveVM})
	registry.RegisterWorkflowWithOptions(w.rollback, workflow.RegisterOptions{Name: api.WorkflowRollback})
	registry.RegisterWorkflowWithOptions(w.recover, workflow.RegisterOptions{Name: api.WorkflowRecover})
	registry.RegisterWorkflowWithOptions(w.retire, workflow.RegisterOptions{Name: api.WorkflowRetire})
	registry.RegisterWorkflowWithOptions(w.upload, workflow.RegisterOptions{Name: api.WorkflowUpload})
	registry.RegisterWorkflowWithOptions(w.wave, workflow.RegisterOptions{Name: api.WorkflowWave})
}

// resolveVM lets a client that can reach only Temporal learn a VM's id.
func (w definitions) resolveVM(ctx workflow.Context, input json.RawMessage) (api.Source, error) {
	var ref api.VMRef
	var resolved activities.Resolved
	failure := read(input, &ref)
	if failure == nil {
		failure = execute(ctx, w.Timing, stepResolve, ref, &resolved)
	}
	if failure != nil {
		return api.Source{}, temporal.NewNonRetryableApplicationError(failure.Message, string(failure.Code), nil)
	}
	return resolved.Source, nil
}

// read decodes an input here, not in the SDK, so that a mistake gets a code and a clear message.
func read(document json.RawMessage, into interface{ Validate() *api.Error }) *api.Error {
	//workflowcheck:ignore encoding/json only caches what it learns of types
	if failure := payload.Decode(document, into); failure != nil {
		return failure
	}
	return into.Validate()
}
