package activities

import (
	"context"
	"errors"
	"slices"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// estate is a vCenter's VMs as they would be had none been retired. Wave files go on finding
// a retired VM as imported, and never take another of its name for it.
type estate struct {
	vms []machine.Entry
	// current has the names that vCenter shows now.
	current []machine.Entry
}

func (j *job) estate(ctx context.Context, vcenter *vsphere.VCenter, uuid string) (estate, error) {
	current, err := vcenter.List(ctx)
	if err != nil {
		return estate{}, err
	}
	retired, err := j.records().Retired(ctx, uuid)
	e, replaced := estate{current: current}, map[string]bool{}
	for _, rec := range retired {
		e.vms, replaced[rec.VM.ID] = append(e.vms, rec.VM.Entry), true
	}
	e.vms = append(e.vms, slices.DeleteFunc(slices.Clone(current), func(vm machine.Entry) bool { return replaced[vm.ID] })...)
	return e, err
}

func (e estate) find(query string) (machine.Entry, error) {
	vm, err := machine.Find(e.vms, query)
	if failure, ok := errors.AsType[*api.Error](err); ok && failure.Code == api.CodeVMNotFound {
		if renamed, unknown := machine.Find(e.current, query); unknown == nil {
			return renamed, nil
		}
	}
	return vm, err
}
