// Package mover is the engine that copies disks in a Pod of our own, through nbdkit and VDDK or OpenVDDK, cold or warm.
//
// The worker takes the snapshots, asks change tracking, and gives the Pod its orders. No byte of a disk passes through it.
// Package passes decides what each pass does, and the record keeps its account.
package mover

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/snapshots"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/forklift"
	"github.com/vmferry/vmferry/internal/adapter/tooljob"
	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/internal/engine/receive"
	"github.com/vmferry/vmferry/internal/rules/readiness"
)

// Engine implements engine.Engine.
type Engine struct{}

// Name is what inputs and records call the engine.
func (Engine) Name() string { return api.EngineMover }

// Register adds the engine's own activities.
func (Engine) Register(r *execution.Registry) {
	execution.DefineOnRecord(r, ReadyMover, execution.Forward, execution.NoResult(ready))
	execution.DefineOnRecord(r, CopyFromSnapshot, execution.Forward, copyFromSnapshot).MovesBytes = true
	execution.DefineOnRecord(r, CopyFromStopped, execution.Forward, copyFromStopped).MovesBytes = true
	execution.DefineOnRecord(r, RestMover, execution.EitherWay, execution.NoResult(rest))
	execution.DefineOnRecord(r, InspectCopy, execution.Forward, inspect)
}

// Suits takes an import that asks for a proof. It also stands in for Forklift, where that is not installed or a disk is to be left out.
func (Engine) Suits(ctx context.Context, imp *execution.Import) (string, error) {
	if imp.Record.Input.Proof != "" {
		return "only it compares the copy with the source", nil
	}
	if imp.Source.VDDKImage == "" || imp.Images.Tools == "" {
		return "", nil
	}
	if len(imp.Record.Input.LeaveOutDisks) > 0 {
		return "Forklift cannot leave a disk out", nil
	}
	err := forklift.Client{Kube: imp.Kube, Namespace: imp.Namespace}.CheckInstalled(ctx)
	if coded, ok := errors.AsType[*api.Error](err); ok && coded.Code == api.CodeForkliftNotInstalled {
		return "the source has a VDDK image, and Forklift is not installed", nil
	}
	return "", err
}

// TurnsTrackingOn is true because PrepareDisks does.
func (Engine) TurnsTrackingOn() bool { return true }

// Check makes sure of both images and of the privileges, and that a warm copy could take its snapshots.
func (Engine) Check(ctx context.Context, imp *execution.Import) (warnings []string, err error) {
	if err := checkImages(imp); err != nil {
		return nil, err
	}
	vcenter, err := imp.VCenter(ctx)
	if err != nil {
		return nil, err
	}
	if !imp.Record.Input.Warm {
		return nil, vcenter.CheckCanReadDisks(ctx, imp.Record.VM.ID, false, false)
	}
	vm, err := imp.LiveVM(ctx)
	if err == nil {
		err = vcenter.CheckCanReadDisks(ctx, vm.ID, true, !vm.ChangeTracking)
	}
	// The last pass takes no snapshot.
	if err != nil || imp.Record.Transfer.Passes.Proven() {
		return nil, err
	}
	if vm.NeedsConsolidation && imp.Record.Transfer.Passes.Begun == 0 {
		return nil, api.Errorf(api.CodeSnapshotsPresent, "The VM's disks need consolidation, so a warm copy's snapshots might not be merged. Consolidate them in vCenter, or import cold.")
	}
	if !vm.ChangeTracking {
		warnings = []string{"Change tracking is off. The import turns it on, and leaves it on."}
	}
	return warnings, snapshots.NewRoomWatch(imp, vm).CheckBefore(ctx)
}

func checkImages(imp *execution.Import) error {
	switch {
	case imp.Source.VDDKImage == "":
		return api.Errorf(api.CodeVDDKMissing,
			"Source %q has no VDDK image, and the mover cannot read disks without one. Run `vmferry source add` again with a --vddk-image of OpenVDDK or VDDK, or import cold with --engine direct.", imp.Source.Name)
	case imp.Images.Tools == "":
		return api.Errorf(api.CodeToolsUnusable, "The worker has no image to run the mover in. Give every worker --tools-image, or use another engine.")
	}
	return nil
}

// Footprint counts, for each disk, its claim and the one through which CDI makes it, and then the Pod.
func (Engine) Footprint(api.ImportInput) engine.Footprint {
	return engine.Footprint{BindsAtOnce: true, Filling: readiness.Filling{ClaimsPerDisk: 2, StoragePercent: 200, Pod: tooljob.MoveSize}}
}

// PrepareDisks makes a blank volume for each disk, and keeps those that still fit with all that they hold.
func (Engine) PrepareDisks(ctx context.Context, imp *execution.Import) (activities.Prepared, error) {
	return prepare(ctx, imp)
}

// Staged returns the claims once a last pass has ended, and its Pod has let go of them.
func (Engine) Staged(ctx context.Context, imp *execution.Import) ([]*corev1.PersistentVolumeClaim, error) {
	account := &imp.Record.Transfer.Passes
	if !account.Whole() || !account.Fits(imp.Record.VM) {
		return nil, api.Errorf(api.CodeDisksMissing, "The record does not say that the last changes were copied, so the disks cannot be trusted. Import again.")
	}
	if err := stopPod(ctx, imp, imp.Timing.Cleanup); err != nil {
		return nil, err
	}
	return claimsOf(ctx, imp)
}

// Stop ends the Pod, which holds the disks of a source that is off. A snapshot does not keep that from starting.
func (Engine) Stop(ctx context.Context, imp *execution.Import) error {
	return stopPod(ctx, imp, min(imp.Timing.Cleanup, imp.Timing.Step/2))
}

// Delete removes the Pod, the snapshots, the key, and last the volumes, by which gc knows of the rest.
func (Engine) Delete(ctx context.Context, imp *execution.Import) error {
	if err := rest(ctx, imp, activities.Ref{}); err != nil {
		return err
	}
	if err := imp.Tools().DeleteMoveKey(ctx); err != nil {
		return err
	}
	return receive.BlankOf(imp).Delete(ctx)
}
