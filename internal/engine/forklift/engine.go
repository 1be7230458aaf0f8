// Package forklift is the engine that has Forklift copy a VM's disks through VDDK, cold or warm.
//
// A provider is Forklift's login to a vCenter. An attempt is one try at a copy: a Plan, its two maps, and its Migration.
package forklift

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/forklift"
	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/internal/rules/readiness"
)

// Engine implements engine.Engine.
type Engine struct{}

// Name is what inputs and records call the engine.
func (Engine) Name() string { return api.EngineForklift }

// Register adds the engine's own activities.
func (Engine) Register(r *execution.Registry) {
	execution.DefineOnRecord(r, EnsureProviders, execution.Forward, ensureProviders)
	execution.DefineOnRecord(r, CreatePlan, execution.Forward, createPlan)
	execution.DefineOnRecord(r, WaitForPlan, execution.Forward, execution.NoResult(waitForPlan))
	execution.DefineOnRecord(r, StartPrecopy, execution.Forward, execution.NoResult(startPrecopy))
	execution.DefineOnRecord(r, StartCopy, execution.Forward, execution.NoResult(startCopy))
	execution.DefineOnRecord(r, WaitForCopy, execution.Forward, waitForCopy).MovesBytes = true
	execution.DefineOnRecord(r, WaitForRefresh, execution.Forward, waitForRefresh).Pulse = execution.Idle
	execution.DefineOnRecord(r, WaitForPause, execution.Forward, waitForPause)
}

// Suits takes every warm import, so that one which it cannot copy is told why.
func (Engine) Suits(_ context.Context, imp *execution.Import) (string, error) {
	switch {
	case imp.Record.Input.Warm:
		return "it can copy a running VM", nil
	case imp.Source.VDDKImage != "" && len(imp.Record.Input.LeaveOutDisks) == 0:
		return "the source has a VDDK image", nil
	}
	return "", nil
}

// Check makes sure of Forklift, and of the source's VDDK image.
func (Engine) Check(ctx context.Context, imp *execution.Import) (warnings []string, err error) {
	if imp.Source.VDDKImage == "" {
		return nil, api.Errorf(api.CodeVDDKMissing,
			"Source %q has no VDDK image, and Forklift cannot copy disks without one. Import cold with --engine direct, or run `vmferry source add` again with --vddk-image.", imp.Source.Name)
	}
	if len(imp.Record.Input.LeaveOutDisks) > 0 {
		return nil, api.Errorf(api.CodeToolsUnusable, "Forklift cannot leave a disk out, and the worker has no image to run the mover in. Give every worker --tools-image, or import cold.")
	}
	return nil, client(imp).CheckInstalled(ctx)
}

// Footprint follows pkg/controller/plan/kubevirt.go: a warm copy fills its claims itself, and a cold one through a second claim each.
func (Engine) Footprint(in api.ImportInput) engine.Footprint {
	if in.Warm {
		return engine.Footprint{BindsAtOnce: true, Filling: readiness.Filling{ClaimsPerDisk: 1, StoragePercent: 100}}
	}
	return engine.Footprint{Filling: readiness.Filling{ClaimsPerDisk: 2, StoragePercent: 200}}
}

// Staged returns the claims of the Migration that has succeeded.
func (Engine) Staged(ctx context.Context, imp *execution.Import) ([]*corev1.PersistentVolumeClaim, error) {
	transfer, err := client(imp).Finished(ctx, imp.Owner())
	if err != nil {
		return nil, err
	}
	if transfer.State != forklift.Succeeded {
		return nil, api.Errorf(api.CodeDisksMissing, "Someone else deleted the Migration that made the copy. Leave vmferry's objects alone, and import again.")
	}
	return client(imp).Claims(ctx, transfer, imp.Record.VM.Disks, imp.Record.Input.Warm)
}

// Stop returns an error if Forklift does not answer soon, with the copy stopped all the same: the source should not wait for Forklift.
func (Engine) Stop(ctx context.Context, imp *execution.Import) error {
	d := imp.CleanupDeadline()
	d.Limit = min(d.Limit, imp.Timing.Step/2)
	// When one disk fails, Forklift ends the Migration and lets the others go on copying.
	return errors.Join(cancelMigrations(ctx, imp, d), client(imp).DeleteDataVolumes(ctx, imp.Owner(), targetNamespaces(imp)))
}

// Delete removes Forklift's objects, its throw-away VM, its copy of the password, and its snapshots of the source.
func (Engine) Delete(ctx context.Context, imp *execution.Import) error {
	err := deleteAttempts(ctx, imp)
	if err != nil || !imp.Record.Input.Warm {
		return err
	}
	return deleteSnapshots(ctx, imp)
}

func client(imp *execution.Import) forklift.Client {
	return forklift.Client{Kube: imp.Kube, Namespace: imp.Namespace}
}

func attemptOf(imp *execution.Import, number int) forklift.Attempt {
	return forklift.Attempt{Owner: imp.Owner(), Number: number}
}
