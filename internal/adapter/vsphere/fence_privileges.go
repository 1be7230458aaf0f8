package vsphere

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

const (
	privilegeNotes     = "VirtualMachine.Config.Annotation"
	privilegeRename    = "VirtualMachine.Config.Rename"
	privilegeEdit      = "VirtualMachine.Config.EditDevice"
	privilegeConnect   = "VirtualMachine.Interact.DeviceConnection"
	privilegeDelete    = "VirtualMachine.Inventory.Delete"
	privilegeAssign    = "Network.Assign"
	privilegeAutostart = "Host.Config.AutoStart"
)

// FencePrivileges are those that a fence needs on the VM itself.
var FencePrivileges = []string{privilegeNotes, privilegeEdit, privilegeConnect}

// need is privileges on one object.
type need struct {
	kind       string
	on         types.ManagedObjectReference
	privileges []string
}

// needs lists what it takes to edit the chosen adapters, with other privileges on the VM.
func (s Settings) needs(adapters []types.BaseVirtualDevice, onVM ...string) []need {
	if len(adapters) > 0 {
		onVM = append(onVM, privilegeEdit, privilegeConnect)
	}
	all := []need{{"VM", vmRef(s.id), onVM}}
	// An edit sends the whole adapter, and vCenter takes its backing as an assignment to the network.
	for _, network := range s.networks {
		if slices.ContainsFunc(adapters, func(adapter types.BaseVirtualDevice) bool { return mayBeOn(adapter, network) }) {
			all = append(all, need{"network", network, []string{privilegeAssign}})
		}
	}
	return all
}

func mayBeOn(adapter types.BaseVirtualDevice, network types.ManagedObjectReference) bool {
	switch backing := adapter.GetVirtualDevice().Backing.(type) {
	case *types.VirtualEthernetCardNetworkBackingInfo:
		return value(backing.Network) == network
	case *types.VirtualEthernetCardDistributedVirtualPortBackingInfo:
		return backing.Port.PortgroupKey == network.Value
	default:
		return network.Type == "OpaqueNetwork" // its backing has the id that NSX gives it, and not vCenter's
	}
}

// CheckFencePrivileges refuses a user who could not set a fence and lift it.
func (v *VCenter) CheckFencePrivileges(ctx context.Context, s Settings, f machine.Fence) error {
	return v.checkNeeds(ctx, s.fenceNeeds(f))
}

// CheckRetirePrivileges refuses a user who could not put a VM in quarantine and take it out, or not destroy it.
func (v *VCenter) CheckRetirePrivileges(ctx context.Context, s Settings, f machine.Fence, destroy bool) error {
	if destroy {
		return v.checkNeeds(ctx, s.fenceNeeds(f, privilegeRename, privilegeDelete))
	}
	return v.checkNeeds(ctx, s.fenceNeeds(f, privilegeRename))
}

func (s Settings) fenceNeeds(f machine.Fence, onVM ...string) []need {
	fenced := slices.DeleteFunc(slices.Clone(s.adapters), func(adapter types.BaseVirtualDevice) bool {
		return !slices.Contains(f.Adapters, adapter.GetVirtualDevice().Key)
	})
	all := s.needs(fenced, append(onVM, privilegeNotes)...)
	if f.Autostart != nil {
		all = append(all, need{"host", s.host, []string{privilegeAutostart}})
	}
	return all
}

// CheckCanLift refuses a user who could not undo what is left of a VM's fence and quarantine. known is the fence as its record has it.
func (v *VCenter) CheckCanLift(ctx context.Context, id string, known machine.Fence) error {
	s, err := v.Settings(ctx, id)
	if err != nil {
		return err
	}
	var onVM []string
	if s.notesWithout(fencedPrefix, retiredPrefix) != s.notes {
		onVM = append(onVM, privilegeNotes)
	}
	if s.Quarantine().Name != "" {
		onVM = append(onVM, privilegeRename)
	}
	return v.checkNeeds(ctx, s.needs(s.lagging(known.With(s.Fence()).Adapters, true), onVM...))
}

// checkNeeds names every privilege that is lacked, with its object.
func (v *VCenter) checkNeeds(ctx context.Context, needs []need) error {
	var lacks []string
	for _, n := range needs {
		if len(n.privileges) == 0 {
			continue
		}
		lacking, err := v.lackingOn(ctx, n.on, n.privileges...)
		if err != nil {
			return err
		}
		if lacking != nil {
			lacks = append(lacks, fmt.Sprintf("%s on %s %q", strings.Join(lacking, ", "), n.kind, v.nameOf(ctx, n.on)))
		}
	}
	if lacks == nil {
		return nil
	}
	return api.Errorf(api.CodePermissionDenied, "vCenter user %s lacks %s. Grant that.", v.login.User, strings.Join(lacks, "; and "))
}

// nameOf falls back on the id, since a user who lacks privileges on an object may not see it at all.
func (v *VCenter) nameOf(ctx context.Context, ref types.ManagedObjectReference) string {
	var found []types.ObjectContent
	err := v.call(ctx, func(client *vim25.Client) error {
		return property.DefaultCollector(client).RetrieveOne(ctx, ref, []string{"name"}, &found)
	})
	if name := networkNames(found)[ref.Value]; err == nil && name != "" {
		return name
	}
	return ref.Value
}
