package goback

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/guard"
	"github.com/vmferry/vmferry/internal/adapter/cdi"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/record"
)

// deleteTarget removes a half-made target. It keeps one that may hold the only copy of any data:
// one that was ever committed, on which a guest may have run, or whose source is gone.
func deleteTarget(ctx context.Context, imp *execution.Import, _ activities.Ref) (activities.Deleted, error) {
	if imp.Record.Committed() {
		return activities.Deleted{}, nil
	}
	use, err := guard.LookAtTarget(ctx, imp)
	if err != nil || use.Disks == 0 && use.Ours() == nil && imp.Record.Volumes == nil && !imp.Record.Transfer.InPlace {
		return activities.Deleted{}, err // the tenant has nothing of the import's
	}
	keep, err := deleteUnused(ctx, imp, use)
	if keep == "" || err != nil {
		return activities.Deleted{}, err
	}
	target := imp.Record.Target
	kept := fmt.Sprintf("The copy is kept in %s (VMDisks %s), because %s. Delete it yourself once you need none of its data.", target.Namespace, strings.Join(target.Disks, ", "), keep)
	return activities.Deleted{Kept: kept}, imp.Update(ctx, func(rec *record.Record) {
		rec.Kept = keep
		rec.LogOnce(time.Now(), "disks kept", keep)
	})
}

// deleteUnused returns why it has kept the target, or "" once that is gone.
func deleteUnused(ctx context.Context, imp *execution.Import, use cozystack.Use) (keep string, err error) {
	if imp.Record.Kept != "" {
		return imp.Record.Kept, nil
	}
	target := imp.Target()
	if source, err := guard.LookAtSource(ctx, imp); err != nil {
		return "", err
	} else if source.Gone && use.Disks > 0 {
		return "it may be the only one", nil
	}
	if keep, err = target.WhyKeep(ctx, use); keep != "" || err != nil {
		return keep, err
	}
	if imp.Record.Transfer.InPlace {
		if err := doomInPlaceVolumes(ctx, imp); err != nil {
			return "", err
		}
	}
	// Flux takes no deletion while it waits for a release to become ready.
	d := imp.CleanupDeadline()
	d.Limit += imp.Timing.Handoff
	if err := imp.Wait(ctx, d, func() (pending string, err error) {
		if err := imp.Refresh(ctx); err != nil || imp.Record.Committed() {
			return "", cmp.Or(err, errTargetActive(imp))
		}
		pending, keep, err = target.DeleteUnused(ctx, imp.Volumes())
		return pending, err
	}); keep != "" || err != nil {
		return keep, err
	}
	for _, volume := range imp.Volumes() {
		if err := target.DeleteVolume(ctx, volume); err != nil {
			return "", err
		}
	}
	return "", nil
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
