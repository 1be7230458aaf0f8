package forklift

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/lab/control"
)

// The phases of a VM. The real warm itinerary also has a waiting phase after each snapshot task.
var (
	coldPhases = []string{"Started", "StorePowerState", "PowerOffSource", "WaitForPowerOff", "CreateDataVolumes", "CopyDisks", "CreateVM", "Completed"}
	warmPhases = []string{
		"Started", "CreateInitialSnapshot", "CreateDataVolumes", "CopyDisks", "CopyingPaused", "RemovePreviousSnapshot", "CreateSnapshot", "AddCheckpoint",
		"StorePowerState", "PowerOffSource", "WaitForPowerOff", "RemovePenultimateSnapshot", "CreateFinalSnapshot", "AddFinalCheckpoint",
		"Finalize", "RemoveFinalSnapshot", "CreateVM", "Completed",
	}
)

func newVMStatus(asked planVM, vm *inventoryVM, warm bool) *vmStatus {
	plain := func(name, description string) *step {
		s := &step{Name: name, Description: description, Phase: "Pending"}
		s.Progress.Total = 1
		return s
	}
	transfer := func(name, description string) *step {
		unit := map[string]string{"unit": "MB"}
		s := &step{Name: name, Description: description, Phase: "Pending", Annotations: unit}
		for _, disk := range vm.Disks {
			task := &step{Name: disk.File, Annotations: unit}
			task.Progress.Total = disk.Capacity >> 20
			s.Tasks, s.Progress.Total = append(s.Tasks, task), s.Progress.Total+task.Progress.Total
		}
		return s
	}
	status := &vmStatus{planVM: asked, Name: vm.Name, Phase: "Started"}
	status.Pipeline = []*step{plain("Initialize", "Initialize migration."), transfer("DiskTransfer", "Transfer disks.")}
	if warm {
		status.Warm, status.Pipeline = &warmStatus{}, append(status.Pipeline, transfer("Cutover", "Finalize disk transfer."))
	}
	status.Pipeline = append(status.Pipeline, plain("VirtualMachineCreation", "Create VM."))
	return status
}

// advance does a VM's phase, and says when to look again.
func (p *planContext) advance(ctx context.Context, vm *vmStatus) (time.Duration, error) {
	if vm.Conditions.has("Succeeded", "Failed", "Canceled") {
		return requeue, nil
	}
	if slices.ContainsFunc(p.migration.Spec.Cancel, func(c idRef) bool { return c.ID == vm.ID }) {
		vm.Phase = "Completed"
		vm.Conditions.add("Advisory", "Canceled", "UserRequested", "The migration has been canceled.")
		return requeue, p.abandon(ctx, vm)
	}
	phases, round := coldPhases, 0
	if vm.Warm != nil {
		phases, round = warmPhases, vm.Warm.Successes
	}
	// A copy takes CDI's time, and a pause the interval's.
	if !slices.Contains([]string{"CopyDisks", "Finalize", "CopyingPaused"}, vm.Phase) {
		if left := p.timers.Left(fmt.Sprint(p.migration.UID, vm.ID, vm.Phase, round), p.Delay); left > 0 {
			return left, nil
		}
	}
	next, err := p.perform(ctx, vm, phases[slices.Index(phases, vm.Phase)+1])
	switch {
	case err != nil:
		return 0, err
	case vm.Error != nil:
		vm.Phase, vm.Completed = "Completed", now()
		vm.Conditions.add("Advisory", "Failed", "", "The VM migration has FAILED.")
	case next == "Completed":
		vm.Phase, vm.Completed = next, now()
		vm.Conditions.add("Advisory", "Succeeded", "", "The VM migration has SUCCEEDED.")
	default:
		vm.Phase = next
	}
	return time.Second, nil
}

// perform returns the phase that the VM is in afterwards.
func (p *planContext) perform(ctx context.Context, vm *vmStatus, next string) (string, error) {
	switch vm.Phase {
	case "Started":
		vm.Started = now()
		vm.step("Initialize").Phase = "Running"
	case "StorePowerState":
		if vm.RestorePowerState = "Off"; p.vcenter.On(vm.ID) {
			vm.RestorePowerState = "On"
		}
	case "PowerOffSource":
		if p.vcenter.On(vm.ID) {
			return next, p.vcenter.Object(vm.ID).ShutdownGuest(ctx)
		}
	case "WaitForPowerOff":
		if p.vcenter.On(vm.ID) {
			return vm.Phase, nil
		}
	case "CreateDataVolumes":
		vm.step("Initialize").Phase = "Completed"
		return next, p.createDataVolumes(ctx, vm)
	case "CopyDisks", "Finalize":
		if done, err := p.followCopy(ctx, vm); !done {
			return vm.Phase, err
		}
	case "CopyingPaused":
		if cutover := p.migration.Spec.Cutover; !cutover.IsZero() && !cutover.After(time.Now()) {
			return "StorePowerState", nil
		} else if vm.Warm.NextPrecopyAt.After(time.Now()) {
			return vm.Phase, nil
		}
	case "CreateInitialSnapshot", "CreateSnapshot", "CreateFinalSnapshot":
		return next, p.createSnapshot(ctx, vm)
	case "RemovePreviousSnapshot", "RemovePenultimateSnapshot", "RemoveFinalSnapshot":
		return next, p.removeSnapshot(ctx, vm)
	case "AddCheckpoint":
		return "CopyDisks", p.addCheckpoint(ctx, vm, false)
	case "AddFinalCheckpoint":
		return next, p.addCheckpoint(ctx, vm, true)
	case "CreateVM":
		vm.step("VirtualMachineCreation").Phase = "Completed"
		return next, p.createVM(ctx, vm)
	}
	return next, nil
}

// createSnapshot remembers its snapshot, in case the status that names it cannot be written.
func (p *planContext) createSnapshot(ctx context.Context, vm *vmStatus) error {
	key := fmt.Sprint("snapshot ", p.migration.UID, vm.ID, len(vm.Warm.Precopies))
	made, ok := p.seen.Load(key)
	if !ok {
		var err error
		if made, err = p.vcenter.Task(ctx, func() (*object.Task, error) {
			return p.vcenter.Object(vm.ID).CreateSnapshot(ctx, "forklift-migration-precopy", "Forklift Operator warm migration precopy", false, true)
		}); err != nil {
			return err
		}
		p.seen.Store(key, made)
	}
	vm.Warm.Precopies = append(vm.Warm.Precopies, precopy{Snapshot: made.(types.ManagedObjectReference).Value, Start: now()})
	return nil
}

func (p *planContext) removeSnapshot(ctx context.Context, vm *vmStatus) error {
	if vm.Warm == nil || len(vm.Warm.Precopies) == 0 {
		return nil
	}
	source, id := p.vcenter.Object(vm.ID), vm.Warm.Precopies[len(vm.Warm.Precopies)-1].Snapshot
	if _, err := source.FindSnapshot(ctx, id); err != nil {
		return nil //nolint:nilerr // it is gone
	}
	_, err := p.vcenter.Task(ctx, func() (*object.Task, error) { return source.RemoveSnapshot(ctx, id, false, nil) })
	return err
}

func (p *planContext) addCheckpoint(ctx context.Context, vm *vmStatus, final bool) error {
	all := control.DataVolumes.In(p.Kube, p.namespace())
	volumes, err := all.List(ctx, p.selector(vm))
	latest := control.Checkpoint{Current: vm.Warm.Precopies[len(vm.Warm.Precopies)-1].Snapshot}
	for _, volume := range volumes {
		if !slices.Contains(volume.Spec.Checkpoints, latest) {
			volume.Spec.Checkpoints, volume.Spec.FinalCheckpoint = append(volume.Spec.Checkpoints, latest), final
			if _, err := all.Update(ctx, volume); err != nil {
				return err
			}
		}
	}
	return err
}

// abandon cleans up after a cancel, and powers the source on if it was Forklift that stopped it.
func (p *planContext) abandon(ctx context.Context, vm *vmStatus) error {
	if err := p.cleanUp(ctx, vm); err != nil || vm.RestorePowerState != "On" {
		return err
	}
	// It is tried once, and a failure is only logged.
	_, err := p.vcenter.Task(ctx, func() (*object.Task, error) { return p.vcenter.Object(vm.ID).PowerOn(ctx) })
	if fault.Is(err, &types.FileLocked{}) || fault.Is(err, &types.InvalidPowerState{}) {
		return nil
	}
	return err
}
