package activities

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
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
			volumes, err := eachDisk(len(claims), func(i int) (record.Volume, error) {
				volume, err := j.target().Inspect(ctx, j.rec.Target.Disks[i], claims[i])
				return record.Volume(volume), err
			})
			if err != nil {
				return err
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
	var touches touchPace
	return j.wait(ctx, d, func() (pending string, err error) {
		began := time.Now()
		touch := touches.due(began)
		awaited, err := eachDisk(len(j.rec.Volumes), func(i int) (cozystack.Awaited, error) {
			return j.target().HandOff(ctx, cozystack.Volume(j.rec.Volumes[i]), touch)
		})
		binding := slices.ContainsFunc(awaited, func(a cozystack.Awaited) bool { return a.Binder })
		// A touch counts even if a disk failed: each one wakes this wait, which would touch again at once.
		if binding && touch {
			time.AfterFunc(touches.touched(began, time.Now()), func() {
				select {
				case hint <- struct{}{}:
				default:
				}
			})
		}
		if err == nil && !binding && !begun {
			// Cozystack then renders the VM while it releases the disks, and not afterwards.
			begun, err = j.target().BeginInstance(ctx, j.rec.Hardware)
		}
		return cmp.Or(awaited...).What, err
	})
}

// touchPace says when to wake the binder again. One that is slow has seldom missed a claim: it is busy, and each
// touch adds to its queue and can void its own write. So the gaps double, and are longer when the API server is slow.
type touchPace struct {
	gap  time.Duration
	next time.Time
}

func (p *touchPace) due(now time.Time) bool { return !now.Before(p.next) }

// touched notes a look that touched the claims, and returns the time until the next.
func (p *touchPace) touched(began, ended time.Time) time.Duration {
	const shortest = 250 * time.Millisecond
	p.gap = max(shortest, 2*p.gap, 2*ended.Sub(began))
	p.next = ended.Add(p.gap)
	return p.gap
}

// eachDisk works on several disks at once, so that downtime does not grow with their number.
// One that fails does not cut the others short.
func eachDisk[T any](count int, do func(i int) (T, error)) ([]T, error) {
	const atOnce = 8
	results := make([]T, count)
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range count {
		group.Go(func() (err error) {
			results[i], err = do(i)
			return err
		})
	}
	return results, group.Wait()
}

// CreateInstance makes sure of the VMInstance, halted, and checks the rendered VM against the source.
func (a *Activities) CreateInstance(ctx context.Context, ref Ref) error {
	return act(ctx, a, ref, forward, func(j *job) error {
		return j.wait(ctx, j.handoffDeadline(api.CodeHandoffFailed), func() (string, error) {
			return j.target().EnsureInstance(ctx, j.rec.Hardware)
		})
	})
}
