package vcenter

import (
	"cmp"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

// reconfigurer wraps the simulator's reconfiguration, which takes any changeVersion, and connects adapters of a VM that is off.
type reconfigurer struct{ types.ManagedObjectReference }

// reconfigure asks for the privileges that the API reference lists for ReconfigVM_Task, and readdresses the call as stayOn does.
func (v *VCenter) reconfigure(ctx *simulator.Context, method *simulator.Method) (mo.Reference, types.BaseMethodFault) {
	spec, vm := method.Body.(*types.ReconfigVM_Task).Spec, method.This
	var refusal types.BaseMethodFault
	if spec.Name != "" {
		refusal = v.demand(ctx, vm, "VirtualMachine.Config.Rename")
	}
	if spec.Annotation != "" {
		refusal = cmp.Or(refusal, v.demand(ctx, vm, "VirtualMachine.Config.Annotation"))
	}
	for _, adapter := range editedAdapters(spec) {
		refusal = cmp.Or(refusal, v.demand(ctx, vm, "VirtualMachine.Config.EditDevice"), v.demand(ctx, vm, "VirtualMachine.Interact.DeviceConnection"))
		if backing, ok := adapter.Backing.(*types.VirtualEthernetCardNetworkBackingInfo); ok && backing.Network != nil {
			refusal = cmp.Or(refusal, v.demand(ctx, *backing.Network, "Network.Assign"))
		}
	}
	if refusal != nil {
		return nil, refusal
	}
	method.This.Type = "Reconfigurer"
	return &reconfigurer{method.This}, nil
}

func editedAdapters(spec types.VirtualMachineConfigSpec) (adapters []*types.VirtualEthernetCard) {
	for _, change := range spec.DeviceChange {
		edit := change.GetVirtualDeviceConfigSpec()
		if card, ok := edit.Device.(types.BaseVirtualEthernetCard); ok && edit.Operation == types.VirtualDeviceConfigSpecOperationEdit {
			adapters = append(adapters, card.GetVirtualEthernetCard())
		}
	}
	return adapters
}

// ReconfigVMTask is called by the simulator, by name.
func (*reconfigurer) ReconfigVMTask(ctx *simulator.Context, r *types.ReconfigVM_Task) (answer soap.HasFault) {
	vm, found := ctx.Map.Get(r.This).(*simulator.VirtualMachine)
	if !found {
		return &methods.ReconfigVM_TaskBody{Fault_: simulator.Fault("", &types.ManagedObjectNotFound{Obj: r.This})}
	}
	// A task keeps the lock that it is started under, so nothing comes between the comparison and the change.
	ctx.WithLock(vm, func() {
		if r.Spec.ChangeVersion != "" && r.Spec.ChangeVersion != vm.Config.ChangeVersion {
			task := simulator.CreateTask(vm, "reconfigVm", func(*simulator.Task) (types.AnyType, types.BaseMethodFault) { return nil, new(types.ConcurrentAccess) })
			answer = &methods.ReconfigVM_TaskBody{Res: &types.ReconfigVM_TaskResponse{Returnval: task.Run(ctx)}}
			return
		}
		for _, adapter := range editedAdapters(r.Spec) {
			if adapter.Connectable != nil && vm.Runtime.PowerState != types.VirtualMachinePowerStatePoweredOn {
				adapter.Connectable.Connected = false
			}
		}
		answer = vm.ReconfigVMTask(ctx, r)
	})
	return answer
}

// SetVersion changes a VM's changeVersion, and nothing else.
func (v *VCenter) SetVersion(id, version string) {
	registry := v.model.Map()
	vm := registry.Get(v.Object(id).Reference()).(*simulator.VirtualMachine)
	registry.WithLock(&simulator.Context{}, vm, func() { vm.Config.ChangeVersion = version })
}
