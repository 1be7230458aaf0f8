package vsphere

import (
	"context"
	"fmt"
	"time"

	"github.com/vmware/govmomi/event"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"
)

// StartedSince reports whether vCenter's events show a VM being powered on after a moment on this machine's clock.
func (v *VCenter) StartedSince(ctx context.Context, id string, since time.Time) (started bool, err error) {
	err = v.call(ctx, func(client *vim25.Client) error {
		ago := time.Since(since)
		now, err := methods.GetCurrentTime(ctx, client)
		if err != nil {
			return err
		}
		found, err := event.NewManager(client).QueryEvents(ctx, types.EventFilterSpec{
			Entity:      &types.EventFilterSpecByEntity{Entity: vmRef(id), Recursion: types.EventFilterSpecRecursionOptionSelf},
			Time:        &types.EventFilterSpecByTime{BeginTime: new(now.Add(-ago))},
			EventTypeId: []string{"VmPoweredOnEvent", "DrsVmPoweredOnEvent"},
		})
		started = len(found) > 0
		return err
	})
	if err != nil {
		return false, fmt.Errorf("read the events of %s: %w", id, err)
	}
	return started, nil
}
