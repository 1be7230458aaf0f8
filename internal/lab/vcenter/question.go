package vcenter

import (
	"fmt"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

// asksAtPowerOn is true of a VM whose serial port has written its file before, unless its settings hold the answer.
func (v *VCenter) asksAtPowerOn(ctx *simulator.Context, vm *VM) (asks bool) {
	if !vm.SerialFile {
		return false
	}
	source := v.simulated(vm.ID)
	ctx.WithLock(source, func() {
		_, answered := object.OptionValueList(source.Config.ExtraConfig).GetString("answer.msg.serial.file.open")
		asks = !answered && vm.hasRun && source.Runtime.PowerState == types.VirtualMachinePowerStatePoweredOff
		vm.hasRun = true
	})
	return asks
}

// asker takes a power-on that stops at a question, and the answer.
type asker struct {
	types.ManagedObjectReference
	source *simulator.VirtualMachine
	vm     *VM
}

func (v *VCenter) ask(method *simulator.Method, vm *VM) *asker {
	method.This.Type = "Asker"
	return &asker{method.This, v.simulated(vm.ID), vm}
}

// PowerOnVMTask is called by the simulator, by name, as is AnswerVM. The VM reads as on while it waits, which is the worse of the two that vSphere may do.
func (a *asker) PowerOnVMTask(ctx *simulator.Context, request *types.PowerOnVM_Task) soap.HasFault {
	task := simulator.CreateTask(a.source, "powerOn", nil)
	task.Self = types.ManagedObjectReference{Type: "Task", Value: fmt.Sprint("task-question-", serial.Add(1))}
	task.Info.Key, task.Info.Task, task.Info.State, task.Info.Progress = task.Self.Value, task.Self, types.TaskInfoStateRunning, 95
	choice := func(key, label string) types.BaseElementDescription {
		return &types.ElementDescription{Key: key, Description: types.Description{Label: "button.serial.file." + label, Summary: label}}
	}
	ctx.WithLock(a.source, func() {
		a.vm.asking = task
		a.source.Runtime.Question = &types.VirtualMachineQuestionInfo{
			Id: task.Self.Value, Text: "The serial port output file \"serial.log\" already exists.\nDo you want to replace it, or append to it?",
			Choice: types.ChoiceOption{ChoiceInfo: []types.BaseElementDescription{choice("0", "Append"), choice("1", "Replace"), choice("2", "Cancel")}},
		}
	})
	ctx.Map.Put(task)
	a.source.PowerOnVMTask(ctx, request)
	return &methods.PowerOnVM_TaskBody{Res: &types.PowerOnVM_TaskResponse{Returnval: task.Self}}
}

func (a *asker) AnswerVM(ctx *simulator.Context, _ *types.AnswerVM) soap.HasFault {
	var task *simulator.Task
	ctx.WithLock(a.source, func() { task, a.vm.asking, a.source.Runtime.Question = a.vm.asking, nil, nil })
	if task == nil {
		return &methods.AnswerVMBody{Fault_: simulator.Fault("", &types.InvalidArgument{InvalidProperty: "questionId"})}
	}
	ctx.Map.AtomicUpdate(ctx, task, []types.PropertyChange{{Name: "info.state", Val: types.TaskInfoStateSuccess}})
	return &methods.AnswerVMBody{Res: new(types.AnswerVMResponse)}
}
