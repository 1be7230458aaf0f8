package vsphere

import (
	"context"
	"fmt"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25"
)

// RegisteredAs returns the id that a VM has now, or "" if vCenter has no such VM. One that is unregistered and registered again gets a new id.
func (v *VCenter) RegisteredAs(ctx context.Context, instanceUUID string) (id string, err error) {
	err = v.call(ctx, func(client *vim25.Client) error {
		found, err := object.NewSearchIndex(client).FindByUuid(ctx, nil, instanceUUID, true, new(true))
		if found != nil {
			id = found.Reference().Value
		}
		return err
	})
	if err != nil {
		return "", fmt.Errorf("look for the VM with instance UUID %s: %w", instanceUUID, err)
	}
	return id, nil
}
