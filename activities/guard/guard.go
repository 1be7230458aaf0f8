// Package guard looks before a step powers a source on or off, starts a target, commits or deletes.
//
// The record says what we meant to do. It may have been restored from a backup, people start and rename VMs by hand,
// and a worker may wake from a freeze long after another has taken over. So such a step acts only on a Sight of this very moment.
package guard

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/rules/timing"
)

// Sight is both copies of a VM as they are now.
type Sight struct {
	Source Source
	cozystack.Use
}

// Look reads both sides. Its only write is that of LookAtTarget.
func Look(ctx context.Context, imp *execution.Import) (sight Sight, err error) {
	var group errgroup.Group
	group.Go(func() (err error) {
		sight.Source, err = LookAtSource(ctx, imp)
		return err
	})
	group.Go(func() (err error) {
		sight.Use, err = LookAtTarget(ctx, imp)
		return err
	})
	err = group.Wait()
	return sight, err
}

// LookAtTarget also notes on the copied disks that a guest has run on them, since its VM may be deleted before the next look.
func LookAtTarget(ctx context.Context, imp *execution.Import) (cozystack.Use, error) {
	use, err := imp.Target().Use(ctx, imp.Volumes())
	if err != nil || imp.Record.Committed() {
		return use, err
	}
	return use, imp.Target().RememberRun(ctx, use)
}

// Act looks at both sides, makes sure that this run still holds the record, and calls act with the record afresh.
func Act(ctx context.Context, imp *execution.Import, act func(context.Context, Sight) error) error {
	return Promptly(ctx, imp, func(ctx context.Context) error {
		sight, err := Look(ctx, imp)
		if err == nil {
			err = imp.Refresh(ctx)
		}
		if err != nil {
			return err
		}
		return act(ctx, sight)
	})
}

// Promptly runs a step that reads the record and then changes the source's power, and runs it again if
// the change came too late. vCenter takes no precondition on power, so time stands in for one: Temporal gives
// a step to another worker only after a whole heartbeat of silence. Patience doubles, so that a slow vCenter only delays.
func Promptly(ctx context.Context, imp *execution.Import, step func(context.Context) error) error {
	for patience := imp.Timing.Heartbeat / 2; ; patience *= 2 {
		if err := step(timing.WithLastStart(ctx, time.Now().Add(patience))); !errors.Is(err, timing.ErrTooLate) {
			return err
		}
		if err := imp.Refresh(ctx); err != nil {
			return err
		}
	}
}
