// Package direct is the engine that streams a stopped VM's disks from its ESXi host to CDI, through the worker.
// It needs neither Forklift nor VDDK.
package direct

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/internal/engine/receive"
	"github.com/vmferry/vmferry/k8sclient"
)

// Engine implements engine.Engine.
type Engine struct{}

// Name is what inputs and records call the engine.
func (Engine) Name() string { return api.EngineDirect }

// Register adds CopyDisks. A download from ESXi cannot be resumed, so another worker would begin each disk anew, with the source off.
func (Engine) Register(r *execution.Registry) {
	copying := execution.DefineOnRecord(r, CopyDisks, execution.Forward, copyDisks)
	copying.MovesBytes, copying.Drains = true, true
}

// Suits takes any cold import that an engine before it has not.
func (Engine) Suits(_ context.Context, imp *execution.Import) (string, error) {
	if imp.Record.Input.Warm {
		return "", nil
	}
	if imp.Source.VDDKImage != "" {
		return "Forklift cannot leave a disk out", nil
	}
	return "the source has no VDDK image", nil
}

// Check makes sure that vCenter would export the VM.
func (Engine) Check(ctx context.Context, imp *execution.Import) (warnings []string, err error) {
	vcenter, err := imp.VCenter(ctx)
	if err != nil {
		return nil, err
	}
	warnings, err = vcenter.CheckExportable(ctx, imp.Record.VM.ID)
	// A wave's survey holds no record, and must leave no task in vCenter.
	if err == nil && imp.Record.Holder != nil {
		err = vcenter.TryExport(ctx, imp.Record.VM.ID)
	}
	return warnings, err
}

// ReadsIndependentDisks is true because an export needs no snapshot.
func (Engine) ReadsIndependentDisks() bool { return true }

// Footprint is that of an upload to CDI.
func (Engine) Footprint(api.ImportInput) engine.Footprint { return receive.Footprint }

// PrepareDisks also makes sure that both ends of the copy answer.
func (Engine) PrepareDisks(ctx context.Context, imp *execution.Import) (activities.Prepared, error) {
	if err := checkEnds(ctx, imp); err != nil {
		return activities.Prepared{}, err
	}
	return receive.Of(imp).Prepare(ctx)
}

// Staged returns the claims that CopyDisks has filled.
func (Engine) Staged(ctx context.Context, imp *execution.Import) ([]*corev1.PersistentVolumeClaim, error) {
	return receive.Of(imp).Claims(ctx)
}

// Stop ends the export, which locks the source.
func (Engine) Stop(ctx context.Context, imp *execution.Import) error {
	return imp.Wait(ctx, execution.Deadline{
		Limit: min(imp.Timing.Cleanup, imp.Timing.Step/2), Code: api.CodeCleanupFailed, Advice: "Cancel the task Export OVF template in vCenter.", Every: imp.Timing.Retry,
	}, func() (string, error) { return endExports(ctx, imp) })
}

// Delete removes the staged volumes. The engine makes nothing else.
func (Engine) Delete(ctx context.Context, imp *execution.Import) error {
	return receive.Of(imp).Delete(ctx)
}

// Leftovers finds staged volumes.
func (e Engine) Leftovers(kube *k8sclient.Client, controlNamespace string) engine.Leftovers {
	return receive.Leftovers{Kube: kube, ControlNamespace: controlNamespace, Engine: e.Name()}
}
