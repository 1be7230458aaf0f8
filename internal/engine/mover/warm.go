package mover

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/snapshots"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

var errOutdated = api.Errorf(engine.CodeOutdated, "The VM has changed since its copy was prepared.")

// copyFromSnapshot takes up the pass that is under way, or makes a new one. It ends with the snapshot removed, and the Pod running.
func copyFromSnapshot(ctx context.Context, imp *execution.Import, in PassInput) (Passed, error) {
	p := newPass(imp, in)
	p.room = snapshots.NewRoomWatch(imp, imp.Record.VM)
	done, err := p.run(ctx, p.openSnapshot)
	switch {
	case hasCode(err, api.CodeDatastoreFull) && in.Patient:
		// What has been copied is kept, and the next pass goes on from there.
		p.account.Note("A pass was stopped, and waits for room. %s", coded(err).Message)
		p.account.Abandon()
		return p.result(false), errors.Join(p.save(ctx), rest(ctx, imp, in.Ref))
	case err != nil || !done:
		return p.result(false), err
	}
	return p.result(true), removeSnapshots(ctx, imp)
}

// openSnapshot makes sure of a snapshot for the pass, and finds its disks.
func (p *pass) openSnapshot(ctx context.Context) error {
	vcenter, own, err := snapshots.Own(ctx, p.Import)
	if err != nil {
		return err
	}
	current := p.account.Pass
	if current == nil || current.Last || current.Snapshot != "" && !slices.ContainsFunc(own.Found, func(s vsphere.Snapshot) bool { return s.ID == current.Snapshot }) {
		if err := p.begin(ctx, len(own.Found) > 0 || own.NeedsConsolidation); err != nil {
			return err
		}
	}
	id := p.account.Pass.Snapshot
	if id == "" {
		if id, err = takeSnapshot(ctx, p.Import, p.account.Pass.Number); err != nil {
			return err
		}
	}
	frozen, err := vcenter.SnapshotDisks(ctx, id)
	if err != nil {
		return err
	}
	live, err := p.unchangedVM(ctx)
	if err != nil {
		return err
	}
	changeIDs, fit := p.findDisks(frozen)
	switch {
	case !fit:
		return errOutdated
	case p.account.Pass.Snapshot != "":
		return nil
	case slices.Contains(changeIDs, "") && live.Power != machine.PoweredOff:
		return api.Errorf(api.CodeChangeTrackingOff, "vSphere does not track the changes of disk %q. See that its ctkEnabled is not set to FALSE and that the VM has no snapshot, or import cold.",
			p.account.Disks[slices.Index(changeIDs, "")].Source.Label)
	}
	p.account.Frozen(id, changeIDs)
	return p.save(ctx)
}

// begin notes a new pass, once the VM is fit for one. A snapshot that is found under its name later is then known to be a new one.
func (p *pass) begin(ctx context.Context, untidy bool) error {
	if untidy {
		if err := errors.Join(p.pod.Release(ctx), removeSnapshots(ctx, p.Import)); err != nil {
			return err
		}
	}
	if _, err := p.unchangedVM(ctx); err != nil {
		return err
	}
	if err := p.Wait(ctx, execution.Deadline{Every: 30 * p.Timing.Retry}, func() (string, error) {
		err := p.room.CheckBefore(ctx)
		if hasCode(err, api.CodeDatastoreFull) && p.in.Patient {
			return "room for a snapshot. " + coded(err).Message, nil
		}
		return "", err
	}); err != nil {
		return err
	}
	p.account.Begin(time.Now().UTC())
	return p.save(ctx)
}

// unchangedVM reads the source, and refuses unless its disks and networks are those that the copy was prepared for.
func (p *pass) unchangedVM(ctx context.Context) (machine.VM, error) {
	live, err := p.LiveVM(ctx)
	switch {
	case err != nil:
		return live, err
	case live.Connection != "connected":
		return live, errors.New("vCenter reports the source as " + live.Connection)
	case !p.account.Fits(live) || live.CopyKey() != p.Record.VM.CopyKey():
		return live, errOutdated
	}
	return live, nil
}
