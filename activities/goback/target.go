package goback

import (
	"context"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/internal/adapter/cdi"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/record"
)

// deleteTarget removes a half-made target. One that was ever committed may hold
// the only copy of some writes, and is never deleted.
func deleteTarget(ctx context.Context, imp *execution.Import, _ activities.Ref) error {
	rec, target := imp.Record, imp.Target()
	// Until the disks are copied the tenant has nothing of the import's.
	if rec.Stage == record.Committed || rec.Stage == record.Copying && !rec.Transfer.InPlace {
		return nil
	}
	if rec.Transfer.InPlace {
		if err := doomInPlaceVolumes(ctx, imp); err != nil {
			return err
		}
	}
	// Flux takes no deletion while it waits for a release to become ready.
	d := imp.CleanupDeadline()
	d.Limit += imp.Timing.Handoff
	if err := imp.Wait(ctx, d, func() (string, error) { return target.Delete(ctx) }); err != nil {
		return err
	}
	for _, volume := range rec.Volumes {
		if err := target.DeleteVolume(ctx, cozystack.Volume(volume)); err != nil {
			return err
		}
	}
	return nil
}

// doomInPlaceVolumes keeps a class that retains volumes from keeping those of VMDisks that took their uploads themselves.
func doomInPlaceVolumes(ctx context.Context, imp *execution.Import) error {
	own, err := imp.Target().OwnDisks(ctx)
	for vmDisk := range own {
		if err := cdi.DoomVolumes(ctx, imp.Kube, cdi.Place{Namespace: imp.Record.Target.Namespace, Name: cozystack.DiskClaim(vmDisk)}); err != nil {
			return err
		}
	}
	return err
}
