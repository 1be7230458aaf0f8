package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/starter"
)

// goal says whether a command has done what was asked, given how the import ended.
type goal func(api.ImportStatus) bool

func endsAs(phases ...api.Phase) goal {
	return func(s api.ImportStatus) bool { return slices.Contains(phases, s.Phase) }
}

// followPreflight waits the few seconds that it takes to know whether an import was refused.
func (a *app) followPreflight(parent context.Context, c *starter.Client, run starter.Run, done goal) error {
	ctx, stop := context.WithTimeout(parent, 30*time.Second)
	defer stop()
	var seen api.ImportStatus
	_, err := c.Watch(ctx, run, func(s api.ImportStatus) {
		// One that is already undoing itself ends soon, and its outcome is the answer.
		if seen = s; s.Phase != api.PhasePreflight && s.Error == nil {
			stop()
		}
	})
	if err != nil && (ctx.Err() == nil || parent.Err() != nil) {
		return err
	}
	return a.report(seen, done)
}

func (a *app) tracker() *tracker {
	return &tracker{out: a.err, live: isTerminal(a.err) && os.Getenv("TERM") != "dumb"}
}

// follow shows a run until it ends.
func (a *app) follow(ctx context.Context, c *starter.Client, run starter.Run, done goal) error {
	t := a.tracker()
	status, err := c.Watch(ctx, run, func(s api.ImportStatus) { t.update(s, time.Now()) })
	t.clear()
	if err != nil {
		a.say("Detached: the import goes on. Follow it with `vmferry status %s --watch`.", text.Shell(status.ID))
		// The import has not succeeded, so a script must not go on as if it had.
		if ctx.Err() != nil {
			err = errReported
		}
		return errors.Join(err, a.printStatus(status))
	}
	return a.report(status, done)
}

func (a *app) report(status api.ImportStatus, done goal) error {
	if err := a.printStatus(status); err != nil {
		return err
	}
	if status.Phase.Ended() && !done(status) {
		return errReported
	}
	return nil
}

// followWave shows a wave until it ends or enough is true. It fails if the wave ended as none of the outcomes.
func (a *app) followWave(parent context.Context, c *starter.Client, run starter.Run, enough func(api.WaveStatus) bool, outcomes ...api.Phase) error {
	ctx, stop := context.WithCancel(parent)
	defer stop()
	screen := &waveScreen{out: a.err}
	status, err := c.WatchWave(ctx, run, func(s api.WaveStatus) {
		if enough != nil && enough(s) {
			stop()
		} else {
			screen.update(s, time.Now())
		}
	})
	screen.clear()
	if err != nil && (ctx.Err() == nil || parent.Err() != nil) {
		a.say("Detached: the wave goes on. Follow it with `vmferry status %s --watch`.", text.Shell(status.ID))
		if parent.Err() != nil {
			err = errReported
		}
		return errors.Join(err, a.printWave(status))
	}
	if err := a.printWave(status); err != nil {
		return err
	}
	if status.Phase.Ended() && len(outcomes) > 0 && !slices.Contains(outcomes, status.Phase) {
		return errReported
	}
	return nil
}
