package vsphere

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// PlanFence returns the VM's fence. One that the caller or the VM's notes know of may be in place, and keeps its memory of how the VM was.
func (v *VCenter) PlanFence(ctx context.Context, s Settings, known machine.Fence) (machine.Fence, error) {
	list, err := v.autostartList(ctx, s)
	return known.With(s.Fence()).With(machine.Fence{Adapters: s.connecting(), Autostart: list.entry(s.id)}), err
}

// EnsureFence keeps a VM's adapters from connecting at power-on and its host from starting it. Its notes get the notice, and the fence itself.
func (v *VCenter) EnsureFence(ctx context.Context, s Settings, f machine.Fence, notice string) error {
	return v.fence(ctx, s, f, types.VirtualMachineConfigSpec{Annotation: fencedNotes(f, notice, s.notesWithout(fencedPrefix))})
}

func fencedNotes(f machine.Fence, notice, others string) string {
	memo, _ := json.Marshal(f) // it holds only strings and numbers
	effect := "Its network adapters do not connect at power-on"
	if f.Autostart != nil {
		effect += ", and its host does not start it"
	}
	return above(fencedPrefix+effect+". "+oneLine(notice), above(memoPrefix+string(memo), others))
}

// fence changes the adapters in one task with the rest of spec, and then the host's list.
func (v *VCenter) fence(ctx context.Context, s Settings, f machine.Fence, spec types.VirtualMachineConfigSpec) error {
	spec.DeviceChange = s.connectAtPowerOn(f.Adapters, false)
	if spec.DeviceChange != nil || spec.Annotation != s.notes || cmp.Or(spec.Name, s.name) != s.name {
		if err := v.reconfigure(ctx, s, spec); err != nil {
			return err
		}
	}
	return v.alignAutostart(ctx, s.id, f.Autostart)
}

// Lift undoes a fence and a quarantine, and keeps what people have changed since. Either may be zero.
// It returns, in words, what it could not put back and the VM can run without.
func (v *VCenter) Lift(ctx context.Context, s Settings, f machine.Fence, q machine.Quarantine) (left []string, err error) {
	notes, edits := s.notesWithout(fencedPrefix, retiredPrefix), s.connectAtPowerOn(f.Adapters, true)
	// This is sent even with nothing to undo, so that a fence still on its way has an old version and is refused.
	// govmomi leaves an empty string out of the request, which would keep the notices.
	err = v.reconfigure(ctx, s, types.VirtualMachineConfigSpec{Annotation: cmp.Or(notes, " "), DeviceChange: edits})
	if needless := notes == s.notes && edits == nil; err != nil && (!needless || !isDenial(err)) {
		return nil, err
	}
	if err := v.alignAutostart(ctx, s.id, f.Autostart); isRefusal(err) {
		left = append(left, fmt.Sprintf("its host still does not start it at boot (%v)", err))
	} else if err != nil {
		return nil, err
	}
	taken, err := v.restoreName(ctx, s, q)
	if taken {
		left = append(left, "it is still named "+machine.Unescape(q.Name)+", because another VM has taken its name")
	}
	return left, err
}

func isDenial(err error) bool {
	coded, ok := errors.AsType[*api.Error](err)
	return ok && coded.Code == api.CodePermissionDenied
}
