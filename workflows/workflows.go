// Package workflows registers the workflows, which decide what happens when. They do no I/O: every effect is an activity.
// Start reading at vmimport.Workflows.ImportVM.
//
// Running histories replay through the packages below this one, and through the engines' drivers. Read docs/upgrading.md
// before changing which activities, timers or search attributes a workflow uses.
package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/internal/rules/timing"
	"github.com/vmferry/vmferry/workflows/notify"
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
	add(api.WorkflowImportVM, imports.ImportVM)
	add(api.WorkflowResolveVM, imports.ResolveVM)
	add(api.WorkflowRollback, imports.Rollback)
	add(api.WorkflowRecover, imports.Recover)
	add(api.WorkflowWave, waves.Wave)
	add(api.WorkflowCheckWave, waves.CheckWave)
	add(api.WorkflowRollbackApp, waves.RollbackApp)
	add(api.WorkflowRelease, waves.Release)
	add(api.WorkflowUpload, upload.Workflows{Worker: worker}.Upload)
	add(api.WorkflowRetire, retire.Workflows{Worker: worker}.Retire)
	add(api.WorkflowNotify, notify.Workflows{Worker: worker}.Notify)
}
