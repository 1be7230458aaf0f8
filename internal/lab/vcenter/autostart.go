package vcenter

import (
	"context"
	"slices"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

// autostartManager keeps the list of the VMs that a host starts at boot, which the simulator lacks.
type autostartManager struct {
	mo.HostAutoStartManager
	host    *simulator.HostSystem
	denials *denials
}

func (v *VCenter) addAutostartManager(ref types.ManagedObjectReference) {
	registry := v.model.Map()
	host := registry.Get(ref).(*simulator.HostSystem)
	manager := &autostartManager{host: host, denials: &v.denials}
	manager.Self = types.ManagedObjectReference{Type: "HostAutoStartManager", Value: "autostart-" + ref.Value}
	registry.Put(manager)
	registry.WithLock(&simulator.Context{}, host, func() { host.ConfigManager.AutoStartManager = &manager.Self })
}

// ReconfigureAutostart is called by the simulator, by name. Its rules are those of AutoStartPowerInfo in the API reference.
func (m *autostartManager) ReconfigureAutostart(ctx *simulator.Context, r *types.ReconfigureAutostart) soap.HasFault {
	refusal := m.denials.demand(ctx, m.host.Self, "Host.Config.AutoStart")
	entries := m.Config.PowerInfo
	for _, edit := range r.Spec.PowerInfo {
		if refusal == nil {
			entries, refusal = applyAutostart(entries, edit)
		}
	}
	if refusal != nil {
		return &methods.ReconfigureAutostartBody{Fault_: simulator.Fault("", refusal)}
	}
	m.Config.PowerInfo = entries
	ctx.WithLock(m.host, func() {
		m.host.Config.AutoStart = &types.HostAutoStartManagerConfig{Defaults: m.host.Config.AutoStart.Defaults, PowerInfo: entries}
	})
	return &methods.ReconfigureAutostartBody{Res: new(types.ReconfigureAutostartResponse)}
}

// applyAutostart returns a new list, in which the VMs that have a place come first and are numbered from 1.
func applyAutostart(entries []types.AutoStartPowerInfo, edit types.AutoStartPowerInfo) ([]types.AutoStartPowerInfo, types.BaseMethodFault) {
	var ordered, others []types.AutoStartPowerInfo
	for _, entry := range entries {
		switch {
		case entry.Key == edit.Key:
		case entry.StartOrder > 0:
			ordered = append(ordered, entry)
		default:
			others = append(others, entry)
		}
	}
	starts := !strings.EqualFold(edit.StartAction, "none")
	switch {
	case edit.StartOrder != -1 && (!starts || edit.StartOrder < 1 || int(edit.StartOrder) > len(ordered)+1):
		return nil, &types.InvalidArgument{InvalidProperty: "startOrder"}
	case edit.StartOrder > 0:
		ordered = slices.Insert(ordered, int(edit.StartOrder-1), edit)
	case starts || !strings.EqualFold(edit.StopAction, "none"):
		others = append(others, edit)
	}
	for i := range ordered {
		ordered[i].StartOrder = int32(i + 1)
	}
	return append(ordered, others...), nil
}

// Autostart returns the entries of the VMs that a VM's host starts at boot, by their ids.
func (v *VCenter) Autostart(ctx context.Context, id string) (map[string]types.AutoStartPowerInfo, error) {
	host, err := v.hostOf(ctx, id)
	if err != nil {
		return nil, err
	}
	started := map[string]types.AutoStartPowerInfo{}
	for _, entry := range host.Config.AutoStart.PowerInfo {
		if strings.EqualFold(entry.StartAction, "powerOn") {
			started[entry.Key.Value] = entry
		}
	}
	return started, nil
}

func (v *VCenter) hostOf(ctx context.Context, id string) (host mo.HostSystem, err error) {
	vm, err := v.Properties(ctx, id)
	if err != nil {
		return host, err
	}
	err = v.Object(id).Properties(ctx, *vm.Runtime.Host, []string{"config.autoStart", "configManager.autoStartManager"}, &host)
	return host, err
}

// startAtBoot puts a VM last in its host's order.
func (v *VCenter) startAtBoot(ctx context.Context, id string) error {
	v.layout.Lock()
	defer v.layout.Unlock()
	host, err := v.hostOf(ctx, id)
	if err != nil {
		return err
	}
	entry := types.AutoStartPowerInfo{
		Key: v.Object(id).Reference(), StartAction: "powerOn", StartOrder: 1, StartDelay: -1,
		WaitForHeartbeat: types.AutoStartWaitHeartbeatSettingSystemDefault, StopAction: "systemDefault", StopDelay: -1,
	}
	for _, other := range host.Config.AutoStart.PowerInfo {
		entry.StartOrder = max(entry.StartOrder, other.StartOrder+1)
	}
	_, err = methods.ReconfigureAutostart(ctx, v.Client, &types.ReconfigureAutostart{
		This: *host.ConfigManager.AutoStartManager, Spec: types.HostAutoStartManagerConfig{PowerInfo: []types.AutoStartPowerInfo{entry}},
	})
	return err
}
