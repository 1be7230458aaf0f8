package vsphere

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/rules/machine"
)

// followerPatience is how long a listing waits for another that is using the follower.
const followerPatience = 2 * time.Second

// follower keeps the inventory's names, and asks vCenter only for what has changed in them.
// Its view and its collector belong to one session, and go with it.
type follower struct {
	client    *vim25.Client
	view      *view.ContainerView
	collector *property.Collector
	version   string
	objects   map[types.ManagedObjectReference]types.ObjectContent
}

// ListByChanges returns what List would. After its first call, vCenter sends only what has changed since the last.
func (v *VCenter) ListByChanges(ctx context.Context) ([]machine.Entry, error) {
	var f *follower
	select {
	case f = <-v.follower:
		defer func() { v.follower <- f }()
	case <-time.After(followerPatience):
		return v.List(ctx)
	}
	err := v.call(ctx, func(client *vim25.Client) (err error) {
		if f.client != client {
			f = &follower{client: client, objects: map[types.ManagedObjectReference]types.ObjectContent{}}
			err = f.begin(ctx)
		}
		if err == nil {
			err = f.catchUp(ctx)
		}
		if err != nil {
			// A reply that was lost may have held changes.
			f.end(ctx)
			f = &follower{}
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list VMs: %w", err)
	}
	return entries(slices.Collect(maps.Values(f.objects))), nil
}

func (f *follower) begin(ctx context.Context) (err error) {
	if f.view, err = viewOfNames(ctx, f.client); err != nil {
		return err
	}
	if f.collector, err = property.DefaultCollector(f.client).Create(ctx); err != nil {
		return err
	}
	_, err = f.collector.CreateFilter(ctx, types.CreateFilter{Spec: types.PropertyFilterSpec{
		ObjectSet: []types.ObjectSpec{{Obj: f.view.Reference(), Skip: new(true), SelectSet: []types.BaseSelectionSpec{f.view.TraversalSpec()}}},
		PropSet:   append([]types.PropertySpec{{Type: "ManagedEntity", PathSet: nameAndParent}}, parentsInVApps...),
	}})
	return err
}

// catchUp does not wait: with no seconds to wait, vCenter works out the changes once and answers.
func (f *follower) catchUp(ctx context.Context) error {
	for more := true; more; {
		reply, err := methods.WaitForUpdatesEx(ctx, f.client, &types.WaitForUpdatesEx{
			This: f.collector.Reference(), Version: f.version, Options: &types.WaitOptions{MaxWaitSeconds: new(int32(0))},
		})
		if err != nil || reply.Returnval == nil {
			return err
		}
		f.version, more = reply.Returnval.Version, value(reply.Returnval.Truncated)
		for _, set := range reply.Returnval.FilterSet {
			for _, update := range set.ObjectSet {
				f.apply(update)
			}
		}
	}
	return nil
}

func (f *follower) apply(update types.ObjectUpdate) {
	if update.Kind == types.ObjectUpdateKindLeave {
		delete(f.objects, update.Obj)
		return
	}
	properties := f.objects[update.Obj].PropSet
	for _, change := range update.ChangeSet {
		properties = slices.DeleteFunc(properties, func(p types.DynamicProperty) bool { return p.Name == change.Name })
		properties = append(properties, types.DynamicProperty{Name: change.Name, Val: change.Val})
	}
	f.objects[update.Obj] = types.ObjectContent{Obj: update.Obj, PropSet: properties}
}

// end may fail, and what it leaves goes with the session.
func (f *follower) end(ctx context.Context) {
	if f.collector != nil {
		_ = f.collector.Destroy(ctx)
	}
	if f.view != nil {
		_ = f.view.Destroy(ctx)
	}
}
