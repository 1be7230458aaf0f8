package activities

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/cozystack"
	"github.com/vmferry/vmferry/internal/record"
)

func (j *job) handoffDeadline(code api.Code) deadline {
	return deadline{
		limit: j.Timing.Handoff, code: code, watches: j.target().Watches(), every: 2 * j.Timing.Retry,
		advice: "Check CDI, and the HelmReleases in " + j.rec.Target.Namespace + ".",
	}
}

// HandOffDisks gives each copied volume to a VMDisk, then deletes Forklift's VM.
func (a *Activities) HandOffDisks(ctx context.Context, in AttemptRef) error {
	return act(ctx, a, in.Ref, forward, func(j *job) error {
		if j.direct() {
			return j.adoptUploaded(ctx)
		}
		transfer, err := a.forklift().Transfer(ctx, j.attempt(in.Attempt))
		if err != nil {
			return err
		}
		if j.rec.Volumes == nil {
			claims, err := a.forklift().Claims(ctx, transfer, j.rec.Target.Namespace, j.rec.VM.Disks, j.rec.Input.Warm)
			if err != nil {
				return err
			}
			volumes := make([]record.Volume, len(claims))
			for i, claim := range claims {
				volume, err := j.target().Inspect(ctx, j.rec.Target.Disks[i], claim)
				if err != nil {
					return err
				}
				volumes[i] = record.Volume(volume)
			}
			// Once the old claims are gone, only the record knows which volume is which disk.
			if err := j.noteVolumes(ctx, volumes); err != nil {
				return err
			}
		}
		if err := j.awaitHandoff(ctx); err != nil {
			return err
		}
		return a.forklift().DeleteScaffold(ctx, transfer, j.rec.Target.Namespace)
	})
}

func (j *job) noteVolumes(ctx context.Context, volumes []record.Volume) error {
	return j.update(ctx, func(rec *record.Record) {
		if rec.Volumes == nil {
			rec.Volumes = volumes
			rec.Log("disks copied", api.Decision{})
		}
	})
}

// awaitHandoff moves all disks along together, so that their waits overlap.
func (j *job) awaitHandoff(ctx context.Context) error {
	d, begun, hint := j.handoffDeadline(api.CodeHandoffFailed), false, make(chan struct{}, 1)
	d.hint = hint
	// Only the first touches are hurried. A binder that is slower than that is busy.
	hurry := sync.OnceFunc(func() {
		for _, after := range []time.Duration{cozystack.TouchEvery, 3 * cozystack.TouchEvery} {
			time.AfterFunc(after, func() {
				select {
				case hint <- struct{}{}:
				default:
				}
			})
		}
	})
	return j.wait(ctx, d, func() (pending string, err error) {
		for _, volume := range j.rec.Volumes {
			next, err := j.target().HandOff(ctx, cozystack.Volume(volume))
			if err != nil {
				return "", err
			}
			if pending = cmp.Or(pending, next); strings.HasPrefix(next, cozystack.Unbound) {
				hurry()
			}
		}
		// Cozystack then renders the VM while it releases the disks, and not afterwards.
		if !begun {
			begun, err = j.target().BeginInstance(ctx, j.rec.Hardware)
		}
		return pending, err
	})
}

// CreateInstance makes sure of the VMInstance, halted, and checks the rendered VM against the source.
func (a *Activities) CreateInstance(ctx context.Context, ref Ref) error {
	return act(ctx, a, ref, forward, func(j *job) error {
		return j.wait(ctx, j.handoffDeadline(api.CodeHandoffFailed), func() (string, error) {
			return j.target().EnsureInstance(ctx, j.rec.Hardware)
		})
	})
}
