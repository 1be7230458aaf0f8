package activities

import (
	"context"
	"errors"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/adapter/forklift"
)

func (j *job) cleanupDeadline() deadline {
	return deadline{limit: j.Timing.Cleanup, code: api.CodeCleanupFailed, advice: "Check that Forklift, CDI and Cozystack run.", every: 2 * j.Timing.Retry}
}

func (j *job) cancelMigrations(ctx context.Context, d deadline) error {
	return j.wait(ctx, d, func() (string, error) { return j.forklift().CancelMigrations(ctx, j.owner(), j.rec.VM.ID) })
}

// StopTransfer ends the copy, which holds the source's disks and so keeps it
// from powering on. If Forklift does not answer soon it returns an error, with
// the copy stopped all the same: the source should not wait for Forklift.
func (a *Activities) StopTransfer(ctx context.Context, ref Ref) error {
	return act(ctx, a, ref, eitherWay, func(j *job) error {
		d := j.cleanupDeadline()
		d.limit = min(d.limit, a.Timing.Step/2)
		if j.direct() {
			d.advice, d.every = "Cancel the task Export OVF template in vCenter.", a.Timing.Retry
			return j.wait(ctx, d, func() (string, error) { return j.endExports(ctx) })
		}
		// When one disk fails, Forklift ends the Migration and lets the others go on copying.
		return errors.Join(j.cancelMigrations(ctx, d), a.forklift().DeleteDataVolumes(ctx, j.owner()))
	})
}

// DeleteTransfer removes Forklift's objects, its copy of the password, and any
// disks and snapshots of a copy that was not handed off. The direct engine
// makes nothing but the target's own disks.
func (a *Activities) DeleteTransfer(ctx context.Context, ref Ref) error {
	return act(ctx, a, ref, eitherWay, func(j *job) error {
		if j.direct() {
			return nil
		}
		if err := j.cancelMigrations(ctx, j.cleanupDeadline()); err != nil {
			return err
		}
		if err := j.wait(ctx, j.cleanupDeadline(), func() (string, error) { return a.forklift().DeleteAttempts(ctx, j.owner()) }); err != nil {
			return err
		}
		if err := j.target().DeletePartialCopies(ctx, forklift.ClaimPrefix(j.owner())); err != nil || !j.rec.Input.Warm {
			return err
		}
		return j.deleteSnapshots(ctx)
	})
}

// deleteSnapshots finishes what Forklift tries only once. Preflight found no
// snapshot on a warm source, so any of Forklift's is this import's.
func (j *job) deleteSnapshots(ctx context.Context) error {
	d := deadline{limit: j.Timing.Stall, code: api.CodeCleanupFailed, advice: "Check the VM's tasks in vCenter."}
	err := j.wait(ctx, d, func() (string, error) {
		vcenter, err := j.vcenter(ctx)
		if err != nil {
			return "", err
		}
		if gone, err := vcenter.DeletePrecopySnapshots(ctx, j.rec.VM.ID); !gone {
			return "the removal of Forklift's snapshot from the source", err
		}
		return "", nil
	})
	if coded, ok := errors.AsType[*api.Error](err); ok && coded.Code == api.CodeVMNotFound {
		return nil
	}
	return err
}

// DeleteTarget removes a half-made target. One that was ever committed may hold
// the only copy of some writes, and is never deleted.
func (a *Activities) DeleteTarget(ctx context.Context, ref Ref) error {
	return act(ctx, a, ref, eitherWay, func(j *job) error {
		if j.rec.Committed() || j.rec.Volumes == nil && !j.direct() {
			return nil
		}
		// Flux takes no deletion until it has given up waiting for the halted VM, or for an empty disk.
		d := j.cleanupDeadline()
		d.limit += a.Timing.Handoff
		if j.direct() {
			return j.wait(ctx, d, func() (string, error) { return j.target().DeleteUploaded(ctx) })
		}
		if err := j.wait(ctx, d, func() (string, error) { return j.target().Delete(ctx) }); err != nil {
			return err
		}
		for _, volume := range j.rec.Volumes {
			if err := j.target().DeleteVolume(ctx, cozystack.Volume(volume)); err != nil {
				return err
			}
		}
		return nil
	})
}
