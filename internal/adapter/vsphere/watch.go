package vsphere

import (
	"context"
	"time"

	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/rules/machine"
)

// watchSeconds keeps a long poll well within the time limit on a request.
const watchSeconds = 30

// WaitForPowerOff returns nil as soon as vCenter reports the VM as off. That is only a hint: decisions rest on Power.
func (v *VCenter) WaitForPowerOff(ctx context.Context, id string) error {
	return v.call(ctx, func(client *vim25.Client) error {
		// A collector serves one wait at a time, so each has its own.
		collector, err := property.DefaultCollector(client).Create(ctx)
		if err != nil {
			return err
		}
		defer func() {
			go func() {
				leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
				defer cancel()
				_ = collector.Destroy(leaving) // otherwise it goes with its session
			}()
		}()
		filter := new(property.WaitFilter).Add(vmRef(id), "VirtualMachine", []string{"runtime.powerState"})
		if _, err := collector.CreateFilter(ctx, filter.CreateFilter); err != nil {
			return err
		}
		off := false
		options := &property.WaitOptions{Options: &types.WaitOptions{MaxWaitSeconds: new(int32(watchSeconds))}}
		for !off && err == nil {
			if err = collector.WaitForUpdatesEx(ctx, options, func(updates []types.ObjectUpdate) bool {
				off = showsOff(updates)
				return off
			}); err == nil && !off {
				err = ctx.Err()
			}
		}
		return err
	})
}

func showsOff(updates []types.ObjectUpdate) (off bool) {
	for _, update := range updates {
		for _, change := range update.ChangeSet {
			if state, ok := change.Val.(types.VirtualMachinePowerState); ok {
				off = machine.Power(state) == machine.PoweredOff
			}
		}
	}
	return off
}
