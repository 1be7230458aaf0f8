package vcenter

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

// updatesAPage is the most objects that vCenter puts in one answer.
const updatesAPage = 100

// changeLog answers a collector that asks, without waiting, what has changed in a view of the inventory. It compares the view with what
// it last sent. The simulator's own answer leaves out moves, and reads the whole view again for every change of any object.
type changeLog struct {
	types.ManagedObjectReference
	collector *simulator.PropertyCollector
	filter    *simulator.PropertyFilter
	version   int
	sent      map[types.ManagedObjectReference][]types.DynamicProperty
}

// changes readdresses such a call, as stayOn does, and leaves any other to the simulator.
func (v *VCenter) changes(ctx *simulator.Context, method *simulator.Method) mo.Reference {
	options := method.Body.(*types.WaitForUpdatesEx).Options
	collector, found := ctx.Session.Get(method.This).(*simulator.PropertyCollector)
	if !found || len(collector.Filter) != 1 || options == nil || options.MaxWaitSeconds == nil || *options.MaxWaitSeconds != 0 {
		return nil
	}
	filter := ctx.Session.Get(collector.Filter[0]).(*simulator.PropertyFilter)
	if filter.Spec.ObjectSet[0].Obj.Type != "ContainerView" {
		return nil
	}
	method.This.Type = "ChangeLog"
	log, _ := v.changeLogs.LoadOrStore(method.This, &changeLog{ManagedObjectReference: method.This, collector: collector, filter: filter})
	return log.(*changeLog)
}

// WaitForUpdatesEx is called by the simulator, by name.
func (l *changeLog) WaitForUpdatesEx(ctx *simulator.Context, r *types.WaitForUpdatesEx) soap.HasFault {
	if r.Version == "" {
		l.sent = map[types.ManagedObjectReference][]types.DynamicProperty{}
	} else if r.Version != fmt.Sprint(l.version) {
		return &methods.WaitForUpdatesExBody{Fault_: simulator.Fault("", &types.InvalidCollectorVersion{})}
	}
	read := l.collector.RetrieveProperties(ctx, &types.RetrieveProperties{SpecSet: []types.PropertyFilterSpec{l.filter.Spec}})
	if read.Fault() != nil {
		return &methods.WaitForUpdatesExBody{Fault_: read.Fault()}
	}
	updates, truncated := l.compare(read.(*methods.RetrievePropertiesBody).Res.Returnval)
	reply := &types.WaitForUpdatesExResponse{}
	if updates != nil {
		l.version++
		reply.Returnval = &types.UpdateSet{
			Version: fmt.Sprint(l.version), Truncated: &truncated, FilterSet: []types.PropertyFilterUpdate{{Filter: l.filter.Self, ObjectSet: updates}},
		}
	}
	return &methods.WaitForUpdatesExBody{Res: reply}
}

// compare returns a page of the differences, and counts them as sent.
func (l *changeLog) compare(objects []types.ObjectContent) (updates []types.ObjectUpdate, truncated bool) {
	now := map[types.ManagedObjectReference][]types.DynamicProperty{}
	for _, object := range objects {
		now[object.Obj] = append(now[object.Obj], object.PropSet...)
	}
	for ref := range l.sent {
		if _, stays := now[ref]; !stays {
			updates = append(updates, types.ObjectUpdate{Kind: types.ObjectUpdateKindLeave, Obj: ref})
			delete(l.sent, ref)
		}
	}
	for ref, properties := range now {
		before, known := l.sent[ref]
		update := types.ObjectUpdate{Kind: types.ObjectUpdateKindEnter, Obj: ref, ChangeSet: differences(before, properties)}
		if known {
			update.Kind = types.ObjectUpdateKindModify
		}
		if update.ChangeSet == nil {
			continue
		}
		if len(updates) >= updatesAPage {
			return updates, true
		}
		updates, l.sent[ref] = append(updates, update), copyOf(properties)
	}
	return updates, false
}

// differences gives a property that is no longer set as one that is assigned no value.
func differences(before, now []types.DynamicProperty) (changes []types.PropertyChange) {
	for _, p := range copyOf(now) {
		if !slices.Contains(before, p) {
			changes = append(changes, types.PropertyChange{Op: types.PropertyChangeOpAssign, Name: p.Name, Val: p.Val})
		}
	}
	for _, was := range before {
		if !slices.ContainsFunc(now, func(p types.DynamicProperty) bool { return p.Name == was.Name }) {
			changes = append(changes, types.PropertyChange{Op: types.PropertyChangeOpAssign, Name: was.Name})
		}
	}
	return changes
}

// copyOf takes the values out of the simulator's pointers. They are names and references, which can be compared.
func copyOf(properties []types.DynamicProperty) (copied []types.DynamicProperty) {
	for _, p := range properties {
		copied = append(copied, types.DynamicProperty{Name: p.Name, Val: reflect.Indirect(reflect.ValueOf(p.Val)).Interface()})
	}
	return copied
}
