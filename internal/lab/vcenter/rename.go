package vcenter

import (
	"slices"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

// renamer stands in for the simulator's rename of a VM, which panics if the folder holds
// one that is still being created: that has no name yet.
type renamer struct{ types.ManagedObjectReference }

// rename readdresses the call, as stayOn does.
func rename(method *simulator.Method) *renamer {
	method.This.Type = "Renamer"
	return &renamer{method.This}
}

// RenameTask is called by the simulator, by name.
func (*renamer) RenameTask(ctx *simulator.Context, r *types.Rename_Task) soap.HasFault {
	vm, found := ctx.Map.Get(r.This).(*simulator.VirtualMachine)
	if !found {
		return &methods.Rename_TaskBody{Fault_: simulator.Fault("", &types.ManagedObjectNotFound{Obj: r.This})}
	}
	task := simulator.CreateTask(vm, "rename", func(*simulator.Task) (types.AnyType, types.BaseMethodFault) {
		if slices.ContainsFunc(ctx.Map.Get(*vm.Parent).(*simulator.Folder).ChildEntity, func(child types.ManagedObjectReference) bool {
			sibling, isVM := ctx.Map.Get(child).(*simulator.VirtualMachine)
			return isVM && sibling.Name == r.NewName
		}) {
			return nil, &types.InvalidArgument{InvalidProperty: "name"}
		}
		ctx.Update(vm, []types.PropertyChange{{Name: "name", Val: r.NewName}})
		return nil, nil
	})
	return &methods.Rename_TaskBody{Res: &types.Rename_TaskResponse{Returnval: task.Run(ctx)}}
}
