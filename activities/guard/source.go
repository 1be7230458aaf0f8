package guard

import (
	"context"
	"errors"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// Source is the source VM as it is now. An upload has none, and counts as off.
type Source struct {
	VCenter *vsphere.VCenter
	// Power is empty for a VM that is gone for good.
	Power machine.Power
	// Gone is true if vCenter has no VM of the source's id. NewID is set if it has been registered again under another.
	Gone  bool
	NewID string
}

// Live reports whether the guest runs, or is suspended and so will go on where it was.
func (s Source) Live() bool { return s.Power != "" && s.Power != machine.PoweredOff }

// IsOff reports whether the source is seen to be where it was, and off.
func (s Source) IsOff() bool { return !s.Gone && s.Power == machine.PoweredOff }

// Describe is a clause, such as "the source is off".
func (s Source) Describe() string {
	power := map[machine.Power]string{machine.PoweredOn: "running", machine.PoweredOff: "off", machine.Suspended: "suspended"}[s.Power]
	switch {
	case s.NewID != "":
		return "the source has been registered again as " + s.NewID + ", and is " + power
	case s.Gone:
		return "the source is gone from vCenter"
	}
	return "the source is " + power
}

// LookAtSource reads the source's power, wherever in vCenter it is by now.
func LookAtSource(ctx context.Context, imp *execution.Import) (source Source, err error) {
	if imp.Record.Retirement.Destroyed() {
		return Source{Gone: true}, nil
	}
	if source.VCenter, source.Power, err = imp.Power(ctx); !IsGone(err) {
		return source, err
	}
	source.Gone = true
	if source.NewID, err = source.VCenter.RegisteredAs(ctx, imp.Record.VM.InstanceUUID); source.NewID != "" {
		source.Power, err = source.VCenter.Power(ctx, source.NewID)
	}
	return source, err
}

// Glance is LookAtSource for a step that goes on without vCenter. It returns false if that does not answer soon.
func Glance(ctx context.Context, imp *execution.Import) (source Source, seen bool) {
	briefly, cancel := context.WithTimeout(ctx, imp.Timing.Step/6)
	defer cancel()
	source, err := LookAtSource(briefly, imp)
	if err != nil {
		return Source{}, false
	}
	return source, true
}

// IsGone reports whether an error says that vCenter no longer has the source's id.
func IsGone(err error) bool {
	coded, ok := errors.AsType[*api.Error](err)
	return ok && coded.Code == api.CodeVMNotFound
}
