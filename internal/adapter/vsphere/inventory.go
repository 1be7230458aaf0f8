package vsphere

import (
	"cmp"
	"context"
	"fmt"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// The properties from which a VM's path is made.
var (
	nameAndParent  = []string{"name", "parent"}
	parentsInVApps = []types.PropertySpec{{Type: "VirtualMachine", PathSet: []string{"parentVApp"}}, {Type: "VirtualApp", PathSet: []string{"parentFolder"}}}
)

// viewOfNames holds the VMs, and all that can be part of their paths.
func viewOfNames(ctx context.Context, client *vim25.Client) (*view.ContainerView, error) {
	kinds := []string{"VirtualMachine", "Folder", "Datacenter", "VirtualApp"}
	return view.NewManager(client).CreateContainerView(ctx, client.ServiceContent.RootFolder, kinds, true)
}

// List returns every VM's id, name and path, in one query.
func (v *VCenter) List(ctx context.Context) ([]machine.Entry, error) {
	var contents []types.ObjectContent
	err := v.call(ctx, func(client *vim25.Client) error {
		container, err := viewOfNames(ctx, client)
		if err != nil {
			return err
		}
		// A view that is not destroyed goes with its session.
		defer func() { _ = container.Destroy(ctx) }()
		return container.Retrieve(ctx, []string{"ManagedEntity"}, nameAndParent, &contents, parentsInVApps...)
	})
	if err != nil {
		return nil, fmt.Errorf("list VMs: %w", err)
	}
	return entries(contents), nil
}

func entries(contents []types.ObjectContent) []machine.Entry {
	names, parents := map[string]string{}, map[string]string{}
	var ids []string
	for _, content := range contents {
		id := content.Obj.Value
		if _, seen := names[id]; !seen && content.Obj.Type == "VirtualMachine" {
			ids, names[id] = append(ids, id), ""
		}
		for _, p := range content.PropSet {
			switch value := p.Val.(type) {
			case string:
				names[id] = machine.Unescape(value)
			case types.ManagedObjectReference:
				if p.Name != "parent" || parents[id] == "" {
					parents[id] = value.Value
				}
			}
		}
	}
	list := make([]machine.Entry, len(ids))
	for i, id := range ids {
		list[i] = machine.Entry{ID: id, Name: names[id]}
		for at := id; names[at] != ""; at = parents[at] {
			list[i].Path = "/" + names[at] + list[i].Path
		}
	}
	return list
}

// Name reads a VM's name as it is now.
func (v *VCenter) Name(ctx context.Context, id string) (string, error) {
	raw, err := v.read(ctx, id, "name")
	return machine.Unescape(raw.Name), err
}

// Describe reads a VM as it is now. Its Path is left empty.
func (v *VCenter) Describe(ctx context.Context, id string) (machine.VM, error) {
	raw, err := v.read(ctx, id, "name", "config", "runtime", "guest.toolsRunningStatus", "guest.net", "snapshot", "network")
	if err != nil {
		return machine.VM{}, err
	}
	var networks []types.ObjectContent
	if len(raw.Network) > 0 {
		err = v.call(ctx, func(client *vim25.Client) error {
			for _, network := range raw.Network {
				var found []types.ObjectContent
				wanted := []string{"name"}
				if network.Type == "OpaqueNetwork" {
					wanted = append(wanted, "summary")
				}
				if err := property.DefaultCollector(client).RetrieveOne(ctx, network, wanted, &found); err != nil {
					return err
				}
				networks = append(networks, found...)
			}
			return nil
		})
	}
	if err != nil {
		return machine.VM{}, fmt.Errorf("read the networks of %s: %w", id, err)
	}
	vm := describe(raw, networkNames(networks))
	v.addVLANs(ctx, raw, vm.NICs)
	return vm, nil
}

func networkNames(contents []types.ObjectContent) map[string]string {
	names := map[string]string{}
	for _, content := range contents {
		var network place
		for _, p := range content.PropSet {
			if name, isName := p.Val.(string); isName {
				network.name = machine.Unescape(name)
			}
			network.noteNetwork(p.Val)
		}
		names[cmp.Or(network.nsxID, content.Obj.Value)] = network.name
	}
	return names
}

func (v *VCenter) read(ctx context.Context, id string, properties ...string) (raw mo.VirtualMachine, err error) {
	err = v.call(ctx, func(client *vim25.Client) error {
		return property.DefaultCollector(client).RetrieveOne(ctx, vmRef(id), properties, &raw)
	})
	if fault.Is(err, &types.ManagedObjectNotFound{}) {
		return raw, api.Errorf(api.CodeVMNotFound, "VM %s is no longer in vCenter's inventory. If it was unregistered, it has a new id: import it under that.", id)
	}
	if err != nil {
		return raw, fmt.Errorf("read %s: %w", id, err)
	}
	return raw, nil
}

func vmRef(id string) types.ManagedObjectReference {
	return types.ManagedObjectReference{Type: "VirtualMachine", Value: id}
}
