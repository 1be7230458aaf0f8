package preflight

import (
	"context"
	"errors"
	"slices"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/naming"
)

// Estate is a vCenter's VMs as they would be had none been retired. Wave files go on finding
// a retired VM as imported, and never take another of its name for it.
type Estate struct {
	source, uuid string
	// targets has the default name of each VM's target, by its id.
	targets map[string]string
	vms     []machine.Entry
	// current has the names that vCenter shows now.
	current []machine.Entry
}

// ReadEstate lists the vCenter that the run has logged in to.
func ReadEstate(ctx context.Context, run *execution.Run, vcenter *vsphere.VCenter, uuid string) (Estate, error) {
	current, err := vcenter.List(ctx)
	if err != nil {
		return Estate{}, err
	}
	return estateOf(ctx, run, uuid, current)
}

func estateOf(ctx context.Context, run *execution.Run, uuid string, current []machine.Entry) (Estate, error) {
	retired, err := run.Records().Retired(ctx, uuid)
	e, replaced := Estate{source: run.Source.Name, uuid: uuid, current: current}, map[string]bool{}
	for _, rec := range retired {
		e.vms, replaced[rec.VM.ID] = append(e.vms, rec.VM.Entry), true
	}
	e.vms = append(e.vms, slices.DeleteFunc(slices.Clone(current), func(vm machine.Entry) bool { return replaced[vm.ID] })...)
	e.targets = naming.Targets(e.vms)
	return e, err
}

// Resolve pins the VM that a query names to its id.
func (e Estate) Resolve(query string) (activities.Resolved, error) {
	vm, err := e.find(query)
	if err != nil {
		return activities.Resolved{}, err
	}
	return activities.Resolved{
		Source: api.Source{Name: vm.Name, ID: vm.ID, Path: vm.Path, VCenter: e.source}, Record: record.Name(e.uuid, vm.ID), Name: e.targets[vm.ID],
	}, nil
}

func (e Estate) find(query string) (machine.Entry, error) {
	vm, err := machine.Find(e.vms, query)
	if failure, ok := errors.AsType[*api.Error](err); ok && failure.Code == api.CodeVMNotFound {
		if renamed, unknown := machine.Find(e.current, query); unknown == nil {
			return renamed, nil
		}
	}
	return vm, err
}

// FindVM finds a VM. From here on it is known by its id only.
func FindVM(ctx context.Context, run *execution.Run, in api.VMRef) (activities.Resolved, error) {
	vcenter, uuid, err := run.Login(ctx, in.Source)
	if err != nil {
		return activities.Resolved{}, err
	}
	if vm, found := findByChanges(ctx, run, vcenter, uuid, in.VM); found {
		return vm, nil
	}
	estate, err := ReadEstate(ctx, run, vcenter, uuid)
	if err != nil {
		return activities.Resolved{}, err
	}
	return estate.Resolve(in.VM)
}

// findByChanges spares each import a listing of the whole vCenter. Only a VM that vCenter confirms counts as found:
// every refusal, and every fault, is left to a whole listing.
func findByChanges(ctx context.Context, run *execution.Run, vcenter *vsphere.VCenter, uuid, query string) (vm activities.Resolved, found bool) {
	current, err := vcenter.ListByChanges(ctx)
	if err != nil {
		return vm, false
	}
	estate, err := estateOf(ctx, run, uuid, current)
	if err != nil {
		return vm, false
	}
	if vm, err = estate.Resolve(query); err != nil {
		return vm, false
	}
	name, err := vcenter.Name(ctx, vm.Source.ID)
	return vm, err == nil && name == vm.Source.Name
}
