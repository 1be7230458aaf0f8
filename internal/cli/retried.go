package cli

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/starter"
)

// retriesOf lists the waves that `vmferry retry` has started for a wave. run is what its id was found to mean.
func retriesOf(ctx context.Context, c *starter.Client, id string, run starter.Run) ([]string, error) {
	ids, err := c.ListWaves(ctx, math.MaxInt)
	// Their ids end in a time, so those of a schedule's earlier waves sort before run's.
	return slices.DeleteFunc(ids, func(other string) bool { return !record.InWave(other, id) || other <= run.WorkflowID }), err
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
	switch len(open) {
	case 0:
		return run, nil
	case 1:
		a.say("%s has ended, so this is for its retry %s.", id, open[0])
		return c.Find(ctx, open[0])
	}
	return run, api.Errorf(api.CodeRefused, "%s has ended, and has several open retries. Name one: %s.", id, strings.Join(open, ", "))
}

// tellOfRetries keeps a wave's status from being taken for the last word on its VMs.
func (a *app) tellOfRetries(ctx context.Context, c *starter.Client, id string, run starter.Run) {
	if retries, _ := retriesOf(ctx, c, id, run); len(retries) > 0 {
		a.say("Some of its VMs were retried, in %s. `vmferry status --wave %s` shows each VM as it is now.", strings.Join(retries, " and "), text.Shell(id))
	}
}
