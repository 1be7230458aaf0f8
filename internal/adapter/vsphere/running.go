package vsphere

import (
	"context"
	"fmt"

	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

// Running returns the ids of the VMs that are on, in one query. For a host that is disconnected, that is as vCenter last knew it.
func (v *VCenter) Running(ctx context.Context) (map[string]bool, error) {
	var vms []mo.VirtualMachine
	err := v.call(ctx, func(client *vim25.Client) error {
		kinds := []string{"VirtualMachine"}
		container, err := view.NewManager(client).CreateContainerView(ctx, client.ServiceContent.RootFolder, kinds, true)
		if err != nil {
			return err
		}
		defer func() { _ = container.Destroy(ctx) }()
		return container.Retrieve(ctx, kinds, []string{"runtime.powerState"}, &vms)
	})
	if err != nil {
		return nil, fmt.Errorf("read the power of all VMs: %w", err)
	}
	running := map[string]bool{}
	for _, vm := range vms {
		if vm.Runtime.PowerState == types.VirtualMachinePowerStatePoweredOn {
			running[vm.Self.Value] = true
		}
	}
	return running, nil
}
