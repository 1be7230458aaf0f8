package vsphere

import (
	"context"

	"github.com/vmware/govmomi/object"
)

// DeletePrecopySnapshots removes the snapshots that Forklift left on a VM, and
// no others. It reports true once none exists and none is being made or removed.
func (v *VCenter) DeletePrecopySnapshots(ctx context.Context, id string) (gone bool, err error) {
	if busy, err := v.unfinishedTasks(ctx, id, "snapshot"); len(busy) > 0 || err != nil {
		return false, err
	}
	vm, err := v.Describe(ctx, id)
	if err != nil || len(vm.PrecopySnapshots) == 0 {
		return err == nil, err
	}
	return false, v.task(ctx, "remove a snapshot of", id, func(source *object.VirtualMachine) (*object.Task, error) {
		return source.RemoveSnapshot(ctx, vm.PrecopySnapshots[0], false, new(true))
	})
}
