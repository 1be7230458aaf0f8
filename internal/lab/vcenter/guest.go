package vcenter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/lab/estate"
)

// intercept corrects the simulator, whose guests stop at once, Tools or not, whose disks have no locks, and which exports nothing.
func (v *VCenter) intercept(ctx *simulator.Context, method *simulator.Method) (mo.Reference, types.BaseMethodFault) {
	if method.Name == "Login" {
		return nil, v.logins.admit(v, method.Body.(*types.Login))
	}
	if ctx.Session == nil {
		return nil, nil
	}
	v.note(func() { v.calls[ctx.Session.UserAgent]++ })
	switch vm := v.VM(method.This.Value); {
	case method.Name == "HasPrivilegeOnEntity":
		return v.authorize(method), nil
	case method.Name == "WaitForUpdatesEx":
		return v.changes(ctx, method), nil
	case method.Name == "CancelTask":
		return nil, v.cancelTask(ctx, method.This)
	case method.Name == "Logout":
		v.endLeasesOf(ctx)
	case method.Name == "SearchDatastore_Task":
		return nil, v.authorizeSearch(method)
	case method.Name == "RefreshDatastore" || method.Name == "RefreshDatastoreStorageInfo":
		return v.refresh(method), nil
	case method.Name == "RemoveSnapshot_Task":
		return v.removeSnapshot(ctx, method)
	case method.Name == "ExportSnapshot":
		return v.exportSnapshot(ctx, method)
	case vm == nil:
	case method.Name == "AnswerVM":
		return v.ask(method, vm), nil
	case method.Name == "ExportVm":
		return v.export(method, vm)
	case method.Name == "PowerOnVM_Task":
		if fault := v.powerOn(ctx, vm, method.This); fault != nil || !v.asksAtPowerOn(ctx, vm) {
			return nil, fault
		}
		return v.ask(method, vm), nil
	case method.Name == "ReconfigVM_Task":
		return v.reconfigure(ctx, method)
	case method.Name == "Rename_Task":
		return rename(method), nil
	case method.Name == "ShutdownGuest":
		return v.shutDown(method, vm)
	default:
		return v.interceptStorage(ctx, method, vm)
	}
	return nil, nil
}

func (v *VCenter) powerOn(ctx *simulator.Context, vm *VM, ref types.ManagedObjectReference) types.BaseMethodFault {
	v.mu.Lock()
	locked := v.readers[vm.ID] > 0
	v.mu.Unlock()
	if locked || vm.storage.readsCurrentFiles() {
		return &types.FileLocked{FileFault: types.FileFault{File: vm.Files[0]}}
	}
	// A host rewrites the VM's configuration file as it starts it, and the guest then writes to its disks.
	if source, ok := ctx.Map.Get(ref).(*simulator.VirtualMachine); ok {
		ctx.WithLock(source, func() {
			editDisks(source, func(_ int, backing *types.VirtualDiskFlatVer2BackingInfo) { backing.ContentId = newContentID() })
		})
	}
	return nil
}

func (v *VCenter) shutDown(method *simulator.Method, vm *VM) (mo.Reference, types.BaseMethodFault) {
	takes := v.options.Delay
	switch {
	case !v.On(vm.ID):
		return nil, nil
	case !estate.On(vm.Tools):
		return nil, &types.ToolsUnavailable{}
	case vm.Fault == estate.ShutdownIgnored:
		return stayOn(method), nil
	case vm.Fault == estate.ShutdownLate:
		takes = v.options.LateShutdown
	case takes == 0:
		return nil, nil
	}
	asked := time.Now()
	v.note(func() { v.shutdowns[vm.ID] = Shutdown{Asked: asked} })
	time.AfterFunc(takes, func() {
		defer v.note(func() { v.shutdowns[vm.ID] = Shutdown{asked, time.Now()} })
		// It fails if the VM is off by then, or the lab is.
		_, _ = v.Task(context.Background(), func() (*object.Task, error) { return v.Object(vm.ID).PowerOff(context.Background()) })
	})
	return stayOn(method), nil
}

// slowGuest takes a shutdown request and stays on.
type slowGuest struct{ types.ManagedObjectReference }

// stayOn also readdresses the call, or the simulator would find the VM again by its reference.
func stayOn(method *simulator.Method) *slowGuest {
	method.This.Type = "SlowGuest"
	return &slowGuest{method.This}
}

// ShutdownGuest is called by the simulator, by name.
func (*slowGuest) ShutdownGuest(*types.ShutdownGuest) soap.HasFault {
	return &methods.ShutdownGuestBody{Res: new(types.ShutdownGuestResponse)}
}

// On reports whether a VM is powered on at this instant.
func (v *VCenter) On(id string) (on bool) {
	vm, ok := v.model.Map().Get(types.ManagedObjectReference{Type: "VirtualMachine", Value: id}).(*simulator.VirtualMachine)
	if ok {
		v.model.Map().WithLock(&simulator.Context{}, vm, func() { on = vm.Runtime.PowerState == types.VirtualMachinePowerStatePoweredOn })
	}
	return on
}

// Properties reads a VM.
func (v *VCenter) Properties(ctx context.Context, id string) (vm mo.VirtualMachine, err error) {
	source := v.Object(id)
	err = v.call(ctx, func() error {
		return source.Properties(ctx, source.Reference(), []string{"name", "parent", "config", "runtime", "guest", "snapshot", "network"}, &vm)
	})
	return vm, err
}

// Entities returns the names of all objects of the given types, by id.
func (v *VCenter) Entities(kinds ...string) map[string]string {
	names := map[string]string{}
	for _, kind := range kinds {
		for _, entity := range v.model.Map().All(kind) {
			names[entity.Reference().Value] = entity.Entity().Name
		}
	}
	return names
}

// ErrLocked is how VDDK meets the disk of a running VM.
var ErrLocked = errors.New("failed to lock the file: the VM is powered on and has no snapshot")

// OpenDisk opens a disk as VDDK does. Without a snapshot the VM must be off,
// and it cannot be powered on until release is called.
func (v *VCenter) OpenDisk(file string, fromSnapshot bool) (disk *os.File, release func(), err error) {
	vm := v.Owner(file)
	if vm == nil {
		return nil, nil, fmt.Errorf("disk %q was not found", file)
	}
	if !fromSnapshot && v.On(vm.ID) {
		return nil, nil, ErrLocked
	}
	if disk, err = os.Open(v.pathOf(file)); err != nil {
		return nil, nil, err
	}
	hold := func(change int) {
		v.mu.Lock()
		defer v.mu.Unlock()
		if !fromSnapshot {
			v.readers[vm.ID] += change
		}
	}
	hold(1)
	return disk, sync.OnceFunc(func() {
		hold(-1)
		_ = disk.Close()
	}), nil
}

// Owner returns the VM that has a disk, or nil.
func (v *VCenter) Owner(file string) *VM {
	v.mu.Lock()
	defer v.mu.Unlock()
	if vm := v.files[file]; vm != nil {
		return vm
	}
	// A disk that was added later lies in its VM's folder.
	folder, _, _ := strings.Cut(file, "/")
	for _, vm := range v.vms {
		if slices.ContainsFunc(vm.Files, func(known string) bool { return strings.HasPrefix(known, folder+"/") }) {
			return vm
		}
	}
	return nil
}

// NoteCopy remembers whose guest is on a volume, so that it behaves as that guest when it boots.
func (v *VCenter) NoteCopy(volumePath string, vm *VM) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.origins[volumePath] = vm
}

// Origin returns the VM that a volume was copied from, or nil.
func (v *VCenter) Origin(volumePath string) *VM {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.origins[volumePath]
}

// Booting returns a VM of the given name whose guest boots, or nil.
func (v *VCenter) Booting(name string) *VM {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, vm := range v.vms {
		if vm.Boots && vm.Name == name {
			return vm
		}
	}
	return nil
}
