package cli

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/starter"
)

// retriesOf lists the waves that `vmferry retry` has started for a wave. run is what its id was found to mean.
// If that id has a time, they cannot be told from its schedule's later waves, which are listed too.
func retriesOf(ctx context.Context, c *starter.Client, id string, run starter.Run) ([]string, error) {
	ids, err := c.ListWaves(ctx, math.MaxInt)
	// Their ids end in a time, so those of a schedule's earlier waves sort before run's.
	return slices.DeleteFunc(ids, func(other string) bool {
		return !record.InWave(other, record.WaveFamily(id)) || other <= run.WorkflowID
	}), err
}

// orItsRetry returns the wave that a decision is for: the one that was named or, once that has ended, its open retry.
func (a *app) orItsRetry(ctx context.Context, c *starter.Client, id string, run starter.Run) (starter.Run, error) {
	if open, err := c.IsOpen(ctx, run); open || err != nil {
		return run, err
	}
	retries, err := retriesOf(ctx, c, id, run)
	if err != nil {
		return run, err
	}
	var open []string
	for _, retry := range retries {
		if isOpen, err := c.IsOpen(ctx, starter.Run{WorkflowID: retry}); err != nil {
			return run, err
		} else if isOpen {
			open = append(open, retry)
		}
	}
	switch {
	case len(open) == 0:
		return run, nil
	case len(open) == 1 && id == record.WaveFamily(id):
		a.say("%s has ended, so this is for its retry %s.", id, open[0])
		return c.Find(ctx, open[0])
	}
	return run, api.Errorf(api.CodeRefused, "%s has ended. These later waves of its name are open, so name the one that you mean: %s.", id, strings.Join(open, ", "))
}

// rollBackWithRetries takes a wave's retries back before the wave. They would otherwise move its VMs again, or leave them moved.
func (a *app) rollBackWithRetries(ctx context.Context, c *starter.Client, id string, run starter.Run, v *verb) error {
	if v.VM != "" || id != record.WaveFamily(id) {
		defer a.tellOfRetries(ctx, c, id, run)
		return a.rollBackWave(ctx, c, run, v)
	}
	retries, err := retriesOf(ctx, c, id, run)
	if err != nil {
		return err
	}
	var refusals error
	for _, name := range retries {
		retry, err := c.Find(ctx, name)
		if err == nil && mayShareVMs(ctx, c, run, retry) {
			a.say("%s was retried as %s, which goes back too.", id, name)
			err = a.withoutJSON().rollBackWave(ctx, c, retry, v)
		}
		refusals = errors.Join(refusals, err)
	}
	return errors.Join(refusals, a.rollBackWave(ctx, c, run, v))
}

// mayShareVMs is false of a retry that is known to be of another of a schedule's waves.
func mayShareVMs(ctx context.Context, c *starter.Client, wave, retry starter.Run) bool {
	first, unknown := c.WaveStatus(ctx, wave)
	later, err := c.WaveStatus(ctx, retry)
	return unknown != nil || err != nil || wave.WorkflowID == record.WaveFamily(wave.WorkflowID) || slices.ContainsFunc(later.Imports, func(again api.ImportStatus) bool {
		return slices.ContainsFunc(first.Imports, func(s api.ImportStatus) bool { return !s.AlreadyImported && s.Source.ID == again.Source.ID })
	})
}

// tellOfRetries keeps a wave's status from being taken for the last word on its VMs.
func (a *app) tellOfRetries(ctx context.Context, c *starter.Client, id string, run starter.Run) {
	if retries, _ := retriesOf(ctx, c, id, run); len(retries) > 0 {
		a.say("It was followed by %s. `vmferry status --wave %s` shows each VM as it is now.", strings.Join(retries, " and "), text.Shell(record.WaveFamily(id)))
	}
}

// withoutJSON is for a part of a command whose document is not the one that the command prints.
func (a *app) withoutJSON() *app {
	if !a.json() {
		return a
	}
	quiet := *a
	quiet.out = io.Discard
	return &quiet
}
