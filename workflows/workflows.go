// Package workflows registers the workflows, which decide what happens when. They do no I/O: every effect is an activity.
// Start reading at vmimport.Workflows.ImportVM.
//
// Running histories replay through the packages below this one, and through the engines' drivers. Read docs/contributing/compatibility.md
// before changing which activities, timers or search attributes a workflow uses.
package workflows

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/internal/rules/timing"
	"github.com/vmferry/vmferry/workflows/membership"
	"github.com/vmferry/vmferry/workflows/notify"
	"github.com/vmferry/vmferry/workflows/rehearsal"
	"github.com/vmferry/vmferry/workflows/reset"
	"github.com/vmferry/vmferry/workflows/retire"
	"github.com/vmferry/vmferry/workflows/settings"
	"github.com/vmferry/vmferry/workflows/upload"
	"github.com/vmferry/vmferry/workflows/vmimport"
	"github.com/vmferry/vmferry/workflows/wave"
)

// Registry is a worker, a replayer or a test environment.
type Registry interface {
	RegisterWorkflowWithOptions(workflow any, options workflow.RegisterOptions)
}

// Register adds every workflow under its public name. searchAttributes says whether the Temporal namespace has vmferry's.
func Register(registry Registry, t timing.Timing, searchAttributes bool, engines engine.Set) {
	add := func(name string, definition any) {
		registry.RegisterWorkflowWithOptions(definition, workflow.RegisterOptions{Name: name})
	}
	worker := settings.Worker{Timing: t, SearchAttributes: searchAttributes, Engines: engines}
	imports, waves := vmimport.Workflows{Worker: worker}, wave.Workflows{Worker: worker}
	add(api.WorkflowImportVM, func(ctx workflow.Context, input, saved json.RawMessage, member *membership.Member) (api.ImportStatus, error) {
		return reset.Guard(ctx, func(ctx workflow.Context) (api.ImportStatus, error) {
			return imports.ImportVM(ctx, input, saved, member)
		}, recoverOwn)
	})
	add(api.WorkflowResolveVM, imports.ResolveVM)
	add(api.WorkflowRollback, func(ctx workflow.Context, input json.RawMessage) (api.ImportStatus, error) {
		return reset.Guard(ctx, with(imports.Rollback, input), with(recoverNamed, input))
	})
	add(api.WorkflowRecover, func(ctx workflow.Context, input json.RawMessage, afterReset bool) (api.ImportStatus, error) {
		return reset.Guard(ctx, func(ctx workflow.Context) (api.ImportStatus, error) { return imports.Recover(ctx, input, afterReset) }, with(recoverNamed, input))
	})
	add(api.WorkflowWave, func(ctx workflow.Context, input json.RawMessage, ahead []api.FiringDecision) (api.WaveStatus, error) {
		run := func(ctx workflow.Context, input json.RawMessage) (api.WaveStatus, error) {
			return waves.Wave(ctx, input, ahead)
		}
		return refusingReset(run, "Its imports are canceled or left waiting: cancel those that `vmferry status` still lists, and start the wave again.")(ctx, input)
	})
	add(api.WorkflowCheckWave, waves.CheckWave)
	add(api.WorkflowCheckImports, waves.CheckImports)
	add(api.WorkflowRollbackApp, refusingReset(waves.RollbackApp, "Run the rollback again."))
	add(api.WorkflowRelease, refusingReset(waves.Release, "Release the VM again."))
	add(api.WorkflowFindWaveImports, waves.FindWaveImports)
	add(api.WorkflowPrepareRetry, refusingReset(waves.PrepareRetry, "Run `vmferry retry` again."))
	add(api.WorkflowUpload, func(ctx workflow.Context, input json.RawMessage) (api.ImportStatus, error) {
		return reset.Guard(ctx, with(upload.Workflows{Worker: worker}.Upload, input), recoverOwn)
	})
	add(api.WorkflowRetire, refusingReset(retire.Workflows{Worker: worker}.Retire, "Run `vmferry retire` again."))
	add(api.WorkflowRehearse, refusingReset(rehearsal.Workflows{Worker: worker}.Rehearse, "Run `vmferry gc --yes`, and rehearse again."))
	add(api.WorkflowNotify, notify.Workflows{Worker: worker}.Notify)
}
