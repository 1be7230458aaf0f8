package vsphere

import (
	"context"
	"fmt"

	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/types"
)

// PlaceNames returns the names of all hosts and datastores, by id.
func (v *VCenter) PlaceNames(ctx context.Context) (map[string]string, error) {
	var contents []types.ObjectContent
	err := v.call(ctx, func(client *vim25.Client) error {
		kinds := []string{"HostSystem", "Datastore"}
		container, err := view.NewManager(client).CreateContainerView(ctx, client.ServiceContent.RootFolder, kinds, true)
		if err != nil {
			return err
		}
		defer func() { _ = container.Destroy(ctx) }()
		return container.Retrieve(ctx, kinds, []string{"name"}, &contents)
	})
	if err != nil {
		return nil, fmt.Errorf("list hosts and datastores: %w", err)
	}
	return networkNames(contents), nil
}
