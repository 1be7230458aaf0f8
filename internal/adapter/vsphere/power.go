package vsphere

import (
	"context"
	"errors"
	"fmt"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/timing"
)

// ErrToolsUnavailable means that vCenter did not pass a shutdown request on to the guest.
var ErrToolsUnavailable = errors.New("VMware Tools is not running in the guest")

// Power returns a VM's power state. While a host is disconnected vCenter shows
// the last state that it knew, which proves nothing and is an error here.
// So is the state of a VM that waits on a question, which is neither running nor safely off.
func (v *VCenter) Power(ctx context.Context, id string) (machine.Power, error) {
	raw, err := v.read(ctx, id, "runtime.powerState", "runtime.connectionState", "runtime.question")
	if err != nil {
		return "", err
	}
	if state := raw.Runtime.ConnectionState; state != types.VirtualMachineConnectionStateConnected {
		return "", fmt.Errorf("vCenter reports %s as %s, so its power state is unknown", id, state)
	}
	if raw.Runtime.Question != nil {
		return "", questionError(id, raw.Runtime.Question)
	}
	return machine.Power(raw.Runtime.PowerState), nil
}

// ShutdownGuest asks the guest to stop, and does not wait. The request cannot be withdrawn.
func (v *VCenter) ShutdownGuest(ctx context.Context, id string) error {
	err := v.call(ctx, func(client *vim25.Client) error {
		if err := timing.MayStart(ctx); err != nil {
			return err
		}
		return object.NewVirtualMachine(client, vmRef(id)).ShutdownGuest(ctx)
	})
	switch {
	case err == nil || fault.Is(err, &types.InvalidPowerState{}):
		return nil
	case fault.Is(err, &types.ToolsUnavailable{}):
		return ErrToolsUnavailable
	}
	return fmt.Errorf("shut down the guest of %s: %w", id, err)
}

// PowerOn starts a VM, or waits for the start that is under way. The caller reads the power state to know the result.
func (v *VCenter) PowerOn(ctx context.Context, id string) error {
	begun, err := v.unfinishedTasks(ctx, id, "poweron")
	if err != nil {
		return err
	}
	return v.task(ctx, "power on", id, func(vm *object.VirtualMachine) (*object.Task, error) {
		if len(begun) > 0 {
			return object.NewTask(vm.Client(), begun[0].Self), nil
		}
		return vm.PowerOn(ctx)
	})
}

// PowerOff cuts a VM's power. The caller reads the power state to know the result.
func (v *VCenter) PowerOff(ctx context.Context, id string) error {
	return v.task(ctx, "power off", id, func(vm *object.VirtualMachine) (*object.Task, error) { return vm.PowerOff(ctx) })
}

// task is change for a VM that may already have the power state that is asked for.
func (v *VCenter) task(ctx context.Context, verb, id string, start func(*object.VirtualMachine) (*object.Task, error)) error {
	if err := v.change(ctx, verb, id, start); !fault.Is(err, &types.InvalidPowerState{}) {
		return err
	}
	return nil
}

// change starts a task on a VM, and waits for it.
func (v *VCenter) change(ctx context.Context, verb, id string, start func(*object.VirtualMachine) (*object.Task, error)) error {
	var task *object.Task
	err := v.call(ctx, func(client *vim25.Client) (err error) {
		if err := timing.MayStart(ctx); err != nil {
			return err
		}
		task, err = start(object.NewVirtualMachine(client, vmRef(id)))
		return err
	})
	if err == nil {
		_, err = v.awaitTask(ctx, task.Reference(), func() error { return v.checkNoQuestion(ctx, id) })
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", verb, id, err)
	}
	return nil
}

// CheckCanPowerOn refuses a VM that the user may not start, or whose host would not run it.
func (v *VCenter) CheckCanPowerOn(ctx context.Context, vm machine.VM) error {
	var host mo.HostSystem
	err := v.call(ctx, func(client *vim25.Client) error {
		ref := types.ManagedObjectReference{Type: "HostSystem", Value: vm.Host}
		return property.DefaultCollector(client).RetrieveOne(ctx, ref, []string{"name", "runtime.inMaintenanceMode"}, &host)
	})
	if err != nil {
		return fmt.Errorf("read the host of %s: %w", vm.ID, err)
	}
	if host.Runtime.InMaintenanceMode {
		return api.Errorf(api.CodeSourceChanged, "The source's host %s is in maintenance mode, so it could not be powered on. End that, or move the VM, first.", host.Name)
	}
	return v.CheckPowerPrivileges(ctx, vm.ID)
}

// CheckPowerPrivileges refuses a user who could not put the VM back on.
// Finding that out after the shutdown would be an outage.
func (v *VCenter) CheckPowerPrivileges(ctx context.Context, id string) error {
	lacking, err := v.lacking(ctx, id, "VirtualMachine.Interact.PowerOff", "VirtualMachine.Interact.PowerOn")
	if lacking != nil {
		return v.denied(lacking[0])
	}
	return err
}

// lacking returns those of the privileges that the user does not have on a VM.
func (v *VCenter) lacking(ctx context.Context, id string, privileges ...string) ([]string, error) {
	return v.lackingOn(ctx, vmRef(id), privileges...)
}

func (v *VCenter) lackingOn(ctx context.Context, entity types.ManagedObjectReference, privileges ...string) (lacking []string, err error) {
	var granted []bool
	err = v.call(ctx, func(client *vim25.Client) error {
		current, err := currentSession(ctx, client)
		if err != nil {
			return err
		}
		granted, err = object.NewAuthorizationManager(client).HasPrivilegeOnEntity(ctx, entity, current, privileges)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("check privileges on %s: %w", entity.Value, err)
	}
	for i, privilege := range privileges {
		if i >= len(granted) || !granted[i] {
			lacking = append(lacking, privilege)
		}
	}
	return lacking, nil
}

func (v *VCenter) denied(privilege string) error {
	return api.Errorf(api.CodePermissionDenied, "vCenter user %s lacks the privilege %s on the VM. Grant it.", v.login.User, privilege)
}
