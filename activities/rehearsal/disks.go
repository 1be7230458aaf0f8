package rehearsal

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/reading"
	"github.com/vmferry/vmferry/activities/snapshots"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/naming"
	"github.com/vmferry/vmferry/internal/rules/timing"
)

// openAll returns the records of a set, each with a Run of its own.
func openAll(ctx context.Context, run *execution.Run, in activities.SetInput) (members []*execution.Import, err error) {
	for _, name := range in.Records {
		imp, err := run.Open(ctx, name, execution.Forward)
		if err != nil {
			return nil, err
		}
		members = append(members, imp)
	}
	return members, nil
}

// takeSnapshots asks for those of a set all at once, so that an app's members are from the same moment as nearly as vSphere allows.
func takeSnapshots(ctx context.Context, run *execution.Run, in activities.SetInput) error {
	members, err := openAll(ctx, run, in)
	if err != nil {
		return err
	}
	// This also tells the activity which password to keep out of its errors.
	if _, _, err := run.Login(ctx, members[0].Record.Input.Source); err != nil {
		return err
	}
	// Every delay comes before the first.
	for _, imp := range members {
		if imp.Record.Rehearsal.Snapshot != "" {
			continue
		}
		if err := checkStillFit(ctx, imp); err != nil {
			return err
		}
	}
	var group errgroup.Group
	for _, imp := range members {
		group.Go(func() error { return takeSnapshot(ctx, imp) })
	}
	return group.Wait()
}

// checkStillFit repeats what the wait for slots may have outdated.
func checkStillFit(ctx context.Context, imp *execution.Import) error {
	live, err := imp.LiveVM(ctx)
	switch {
	case err != nil:
		return err
	case !machine.SameDisks(live, imp.Record.VM):
		return api.Errorf(api.CodeSourceChanged, "The disks of %s were changed since the rehearsal began. Rehearse again.", live.Name)
	}
	return snapshots.NewRoomWatch(imp, live).CheckBefore(ctx)
}

func takeSnapshot(ctx context.Context, imp *execution.Import) error {
	if imp.Record.Rehearsal.Snapshot != "" {
		return nil
	}
	at := time.Now().UTC()
	id, err := snapshots.Take(ctx, imp, naming.RehearsalSnapshot, func(rec *record.Record) bool { return rec.Rehearsal.Reading })
	if err != nil {
		return err
	}
	return imp.Update(ctx, func(rec *record.Record) {
		if rec.Rehearsal.Snapshot == "" {
			rec.Rehearsal.Snapshot, rec.Rehearsal.DisksAt = id, at
		}
	})
}

func (s steps) copySnapshot(parent context.Context, imp *execution.Import, _ activities.Ref) error {
	if imp.Record.Stage != record.Copying {
		return nil
	}
	e, err := s.engines.Of(imp.Record)
	copier, can := e.(engine.SnapshotCopier)
	if !can {
		return errors.Join(err, errEdited)
	}
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	watcher, err := imp.Open(ctx, imp.Record.Name(), execution.Forward)
	if err != nil {
		return err
	}
	go func() { stop(watchSource(ctx, watcher)) }()
	claims, err := copier.CopySnapshot(ctx, imp)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		// An import that interrupts breaks the copy before the watcher has looked.
		return errors.Join(imp.Refresh(parent), err)
	}
	return noteCopied(parent, imp, claims)
}

var errEdited = api.Errorf(api.CodeRecordUnreadable, "The rehearsal's record names an engine that cannot do this. Leave vmferry's records alone, and rehearse again.")

// watchSource returns when the snapshot must go: its datastore is filling, or an import needs the VM.
func watchSource(ctx context.Context, imp *execution.Import) error {
	room := snapshots.NewRoomWatch(imp, imp.Record.VM)
	for {
		if err := timing.Pause(ctx, 5*imp.Timing.Retry); err != nil {
			return err
		}
		// Any other error is left to the next look.
		if reason, lasting := errors.AsType[*api.Error](errors.Join(imp.Refresh(ctx), room.CheckDuring(ctx))); lasting {
			return reason
		}
	}
}

func (s steps) clone(ctx context.Context, imp *execution.Import, _ activities.Ref) error {
	if imp.Record.Stage != record.Copying {
		return nil
	}
	e, err := s.engines.Of(imp.Record)
	lender, can := e.(engine.Lender)
	if !can {
		return errors.Join(err, errEdited)
	}
	claims, err := lender.Clone(ctx, imp)
	if err != nil {
		return err
	}
	return noteCopied(ctx, imp, claims)
}

func noteCopied(ctx context.Context, imp *execution.Import, claims []*corev1.PersistentVolumeClaim) error {
	var volumes []record.Volume
	for i, claim := range claims {
		volumes = append(volumes, record.Volume{Disk: imp.Record.Target.Disks[i], Namespace: claim.Namespace, Claim: claim.Name, ClaimUID: string(claim.UID), Name: claim.Spec.VolumeName})
	}
	return imp.Update(ctx, func(rec *record.Record) { rec.NoteCopied(volumes) })
}

func letGo(ctx context.Context, imp *execution.Import, _ activities.Ref) error {
	return reading.End(ctx, imp)
}
