package vsphere

import (
	"context"
	"fmt"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/rules/machine"
)

const (
	anyOrder   = -1
	alignTries = 4
)

// autostartList is the VMs that a host starts at boot, and stops at its shutdown.
type autostartList struct {
	manager types.ManagedObjectReference
	entries []types.AutoStartPowerInfo
}

func (v *VCenter) autostartList(ctx context.Context, s Settings) (autostartList, error) {
	if s.host.Value == "" {
		return autostartList{}, nil
	}
	var host mo.HostSystem
	err := v.call(ctx, func(client *vim25.Client) error {
		return property.DefaultCollector(client).RetrieveOne(ctx, s.host, []string{"config.autoStart", "configManager.autoStartManager"}, &host)
	})
	if err != nil {
		return autostartList{}, fmt.Errorf("read the autostart list of host %s: %w", s.host.Value, err)
	}
	return autostartList{value(host.ConfigManager.AutoStartManager), value(value(host.Config).AutoStart).PowerInfo}, nil
}

// entry returns nil unless the host starts the VM. It counts while the whole list is turned off, which one click changes.
func (l autostartList) entry(id string) *machine.Autostart {
	for _, e := range l.entries {
		if e.Key.Value == id && strings.EqualFold(e.StartAction, string(types.AutoStartActionPowerOn)) {
			return &machine.Autostart{Order: e.StartOrder, StartDelay: e.StartDelay, WaitForHeartbeat: string(e.WaitForHeartbeat), StopDelay: e.StopDelay, StopAction: e.StopAction}
		}
	}
	return nil
}

// edit returns the change that makes the host start a VM as it did, or not at all.
func (l autostartList) edit(id string, was machine.Autostart, start bool) types.AutoStartPowerInfo {
	edit := types.AutoStartPowerInfo{
		Key: vmRef(id), StartAction: string(types.AutoStartActionNone), StartOrder: anyOrder,
		StartDelay: was.StartDelay, WaitForHeartbeat: types.AutoStartWaitHeartbeatSetting(was.WaitForHeartbeat), StopDelay: was.StopDelay, StopAction: was.StopAction,
	}
	if start {
		// A host refuses a place beyond the end of its order, which other fences may have shortened.
		last := int32(1)
		for _, e := range l.entries {
			if e.StartOrder > 0 {
				last++
			}
		}
		edit.StartAction, edit.StartOrder = string(types.AutoStartActionPowerOn), min(was.Order, last)
	}
	return edit
}

// alignAutostart makes the host start the VM as it did unless the VM's notes tell of a fence. A host's list has no version
// to refuse a late write by. So the notes, which have one, decide, and a write is followed by another look that can take it back.
func (v *VCenter) alignAutostart(ctx context.Context, id string, was *machine.Autostart) error {
	if was == nil {
		return nil
	}
	for range alignTries {
		s, err := v.Settings(ctx, id)
		if err != nil {
			return err
		}
		list, err := v.autostartList(ctx, s)
		start := !s.Fence().Exists()
		if err != nil || start == (list.entry(id) != nil) {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		// The look that follows must not be cut short. The session's timeout bounds each call.
		ctx = context.WithoutCancel(ctx)
		err = v.call(ctx, func(client *vim25.Client) error {
			spec := types.HostAutoStartManagerConfig{PowerInfo: []types.AutoStartPowerInfo{list.edit(id, *was, start)}}
			_, err := methods.ReconfigureAutostart(ctx, client, &types.ReconfigureAutostart{This: list.manager, Spec: spec})
			return err
		})
		if err != nil {
			return fmt.Errorf("change the autostart list of host %s: %w", s.host.Value, err)
		}
	}
	return fmt.Errorf("the autostart entry of %s keeps changing", id)
}

// isRefusal tells an answer that another try would get too from a fault that may pass.
func isRefusal(err error) bool {
	return isDenial(err) || fault.Is(err, &types.InvalidArgument{}) || fault.Is(err, &types.NotSupported{})
}
