package receive

import (
	"context"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/internal/adapter/cdi"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
)

// An import begun in record format 1 made VMDisks that take their uploads in the tenant's namespace. They may hold
// hours of copying with the source off, so they are kept for as long as they fit. Any new volume is staged.

func inPlace(imp *execution.Import, vmDisk string) cdi.Place {
	return cdi.Place{Namespace: imp.Record.Target.Namespace, Name: cozystack.DiskClaim(vmDisk)}
}

// inPlaceDisks returns the import's VMDisks, by name, if it is such an import.
func inPlaceDisks(ctx context.Context, imp *execution.Import) (map[string]int64, error) {
	if !imp.Record.Transfer.InPlace {
		return nil, nil
	}
	return imp.Target().OwnDisks(ctx)
}

// placeOf returns where the DataVolume of a disk is, or is to be.
func (d *Disks) placeOf(ctx context.Context, index int) (cdi.Place, error) {
	vmDisk := d.Record.Target.Disks[index]
	own, err := inPlaceDisks(ctx, d.Import)
	if _, found := own[vmDisk]; found {
		return inPlace(d.Import, vmDisk), err
	}
	return d.staged(index), err
}

// deleteInPlace deletes one of those VMDisks with its bytes, even on a class that retains volumes.
func deleteInPlace(ctx context.Context, imp *execution.Import, vmDisk string) error {
	if err := cdi.DoomVolumes(ctx, imp.Kube, inPlace(imp, vmDisk)); err != nil {
		return err
	}
	return imp.Target().DeleteDisk(ctx, vmDisk)
}
