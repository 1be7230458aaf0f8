package snapshots

import (
	"context"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/view/present"
)

// RoomWatch looks after the datastores on which a snapshot grows. One that fills stops every VM on it.
type RoomWatch struct {
	imp *execution.Import
	// free has each datastore's free space at the last look, or zero.
	free map[string]int64
}

// NewRoomWatch is for the datastores of a VM.
func NewRoomWatch(imp *execution.Import, vm machine.VM) *RoomWatch {
	w := &RoomWatch{imp: imp, free: map[string]int64{}}
	for _, disk := range vm.DisksInSnapshots() {
		w.free[disk.Datastore] = 0
	}
	return w
}

// reserve is the free space that a datastore must keep. Merging a snapshot needs some too.
func reserve(room vsphere.Room) int64 { return min(max(room.Capacity/50, 1<<30), 50<<30) }

// CheckBefore refuses to take a snapshot that would soon have to go.
func (w *RoomWatch) CheckBefore(ctx context.Context) error {
	return w.check(ctx, func(room vsphere.Room, _ int64) int64 { return 2 * reserve(room) })
}

// CheckDuring refuses if the reserve would be reached within three more looks.
func (w *RoomWatch) CheckDuring(ctx context.Context) error {
	return w.check(ctx, func(room vsphere.Room, lost int64) int64 { return reserve(room) + min(3*lost, reserve(room)) })
}

func (w *RoomWatch) check(ctx context.Context, needed func(room vsphere.Room, lost int64) int64) error {
	vcenter, err := w.imp.VCenter(ctx)
	if err != nil {
		return err
	}
	for datastore, before := range w.free {
		room, err := vcenter.Room(ctx, datastore)
		if err != nil {
			return err
		}
		w.free[datastore] = room.Free
		if need := needed(room, max(before-room.Free, 0)); room.Free < need {
			whose, fix := "a warm copy's", "Free some space, move the VM, or import cold."
			if w.imp.Record.Rehearsal != nil {
				whose, fix = "a rehearsal's", "Free some space, or move the VM."
			}
			return api.Errorf(api.CodeDatastoreFull, "Datastore %q has %s free, and %s snapshot needs %s. %s", room.Name, present.Bytes(room.Free), whose, present.Bytes(need), fix)
		}
	}
	return nil
}
