package vsphere

import (
	"context"
	"fmt"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

// DeletePrecopySnapshots removes the snapshots that Forklift left on a VM, and
// no others. It reports true once none exists and none is being made or removed.
func (v *VCenter) DeletePrecopySnapshots(ctx context.Context, id string) (gone bool, err error) {
	if busy, err := v.snapshotTaskRunning(ctx, id); busy || err != nil {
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

func (v *VCenter) snapshotTaskRunning(ctx context.Context, id string) (bool, error) {
	raw, err := v.read(ctx, id, "recentTask")
	if err != nil || len(raw.RecentTask) == 0 {
		return false, err
	}
	var tasks []mo.Task
	err = v.call(ctx, func(client *vim25.Client) error {
		return property.DefaultCollector(client).Retrieve(ctx, raw.RecentTask, []string{"info.state", "info.descriptionId"}, &tasks)
	})
	if fault.Is(err, &types.ManagedObjectNotFound{}) {
		return true, nil // a task has just left the list: look again
	}
	if err != nil {
		return false, fmt.Errorf("read the tasks of %s: %w", id, err)
	}
	for _, task := range tasks {
		unfinished := task.Info.State == types.TaskInfoStateRunning || task.Info.State == types.TaskInfoStateQueued
		if unfinished && strings.Contains(strings.ToLower(task.Info.DescriptionId), "snapshot") {
			return true, nil
		}
	}
	return false, nil
}
