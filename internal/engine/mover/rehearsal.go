package mover

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/snapshots"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/engine"
)

var _ engine.SnapshotCopier = Engine{}

// SuitsSnapshot does not ask about Forklift, which cannot copy for a rehearsal.
func (Engine) SuitsSnapshot(imp *execution.Import) bool { return checkImages(imp) == nil }

// CheckSnapshot makes sure of both images and of the privileges.
func (Engine) CheckSnapshot(ctx context.Context, imp *execution.Import) error {
	vcenter, err := imp.VCenter(ctx)
	if err == nil {
		err = checkImages(imp)
	}
	if err != nil {
		return err
	}
	return vcenter.CheckCanReadDisks(ctx, imp.Record.VM.ID, false, false)
}

// CopySnapshot makes one pass, with no change tracking and no proof.
func (Engine) CopySnapshot(ctx context.Context, imp *execution.Import) ([]*corev1.PersistentVolumeClaim, error) {
	for imp.Record.Transfer.Passes.Finished == 0 {
		p := newPass(imp, PassInput{})
		p.room = snapshots.NewRoomWatch(imp, imp.Record.VM)
		if _, err := p.run(ctx, p.openRehearsed); err != nil {
			return nil, err
		}
	}
	if err := stopPod(ctx, imp, imp.Timing.Cleanup); err != nil {
		return nil, err
	}
	return claimsOf(ctx, imp)
}

func (p *pass) openRehearsed(ctx context.Context) error {
	vcenter, err := p.VCenter(ctx)
	if err != nil {
		return err
	}
	own := p.Record.Rehearsal
	frozen, err := vcenter.SnapshotDisks(ctx, own.Snapshot)
	if err != nil {
		return err
	}
	if _, fit := p.findDisks(frozen); !fit {
		return api.Errorf(api.CodeSourceChanged, "The source's disks were changed just as the rehearsal began. Rehearse again.")
	}
	if p.account.Pass == nil {
		p.account.Begin(own.DisksAt)
		p.account.Frozen(own.Snapshot, make([]string, len(p.files)))
	}
	return p.save(ctx)
}
