package vsphere

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

// unfinishedTasks returns a VM's running and queued tasks whose kind has a word, given in lower case, in its id.
func (v *VCenter) unfinishedTasks(ctx context.Context, id, word string) ([]mo.Task, error) {
	for try := 1; ; try++ {
		raw, err := v.read(ctx, id, "recentTask")
		if err != nil || len(raw.RecentTask) == 0 {
			return nil, err
		}
		var tasks []mo.Task
		err = v.call(ctx, func(client *vim25.Client) error {
			return property.DefaultCollector(client).Retrieve(ctx, raw.RecentTask, []string{"info.state", "info.descriptionId", "info.reason"}, &tasks)
		})
		if fault.Is(err, &types.ManagedObjectNotFound{}) && try < 3 {
			continue // a task has just left the list
		}
		if err != nil {
			return nil, fmt.Errorf("read the tasks of %s: %w", id, err)
		}
		return slices.DeleteFunc(tasks, func(task mo.Task) bool {
			unfinished := task.Info.State == types.TaskInfoStateRunning || task.Info.State == types.TaskInfoStateQueued
			return !unfinished || !strings.Contains(strings.ToLower(task.Info.DescriptionId), word)
		}), nil
	}
}
