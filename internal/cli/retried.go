package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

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

// awaitListing waits until Temporal lists a retry that has just started. Until then, a rollback or a cancel of its wave would miss it.
func awaitListing(ctx context.Context, c *starter.Client, retry starter.Run) error {
	return wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 30*time.Second, true, func(ctx context.Context) (bool, error) {
		ids, err := c.ListWaves(ctx, math.MaxInt)
		return slices.Contains(ids, retry.WorkflowID), err
	})
}

// openRetriesOf is those of retriesOf that have not ended.
func openRetriesOf(ctx context.Context, c *starter.Client, id string, run starter.Run) (open []string, err error) {
	retries, err := retriesOf(ctx, c, id, run)
	for _, retry := range retries {
		if isOpen, err := c.IsOpen(ctx, starter.Run{WorkflowID: retry}); err != nil {
			return nil, err
		} else if isOpen {
			open = append(open, retry)
		}
	}
	return open, err
}

// retriesUnknown is for a command that has dealt with a wave, and could not find out whether that has retries.
func retriesUnknown(id string, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("any retry of %s was not reached, so give it the same command by its own id: %w", id, cause)
}

// decideWithRetries sends a decision to a wave, to its open retries, or to both.
func (a *app) decideWithRetries(ctx context.Context, c *starter.Client, id string, run starter.Run, v *verb, d decision) error {
	open, err := c.IsOpen(ctx, run)
	if err == nil && open {
		return a.decideOpenWave(ctx, c, id, run, v, d)
	}
	if err == nil {
		run, err = a.orItsRetry(ctx, c, id, run)
	}
	if err != nil {
		return errors.Join(err, a.printWaveRefusal(api.WaveStatus{ID: id}, err))
	}
	return a.decideWave(ctx, c, run, v, d.signal, d.question)
}

// orItsRetry returns the open retry of a wave that has ended, or that wave if it has none.
func (a *app) orItsRetry(ctx context.Context, c *starter.Client, id string, run starter.Run) (starter.Run, error) {
	switch open, err := openRetriesOf(ctx, c, id, run); {
	case err != nil || len(open) == 0:
		return run, err
	case len(open) == 1 && id == record.WaveFamily(id):
		a.say("%s has ended, so this is for its retry %s.", id, open[0])
		return c.Find(ctx, open[0])
	default:
		return run, api.Errorf(api.CodeRefused, "%s has ended. These later waves of its name are open, so name the one that you mean: %s.", id, strings.Join(open, ", "))
	}
}

// decideOpenWave also stops the wave's retries when it stops the wave. What lets a cutover begin is never passed on unasked.
// A decision for an app or a VM that is being retried is for that retry alone.
func (a *app) decideOpenWave(ctx context.Context, c *starter.Client, id string, run starter.Run, v *verb, d decision) error {
	stops := d.signal == api.SignalCancel || d.signal == api.SignalWithdraw || d.signal == api.SignalPause
	retries, unlisted := openRetriesOf(ctx, c, id, run)
	var failures error
	if stops {
		failures = retriesUnknown(id, unlisted)
	}
	for _, name := range retries {
		retry, err := c.Find(ctx, name)
		ofThisWave := id == record.WaveFamily(id)
		switch {
		case err != nil:
		case ofThisWave && v.App+v.VM != "" && hasScope(ctx, c, retry, v.Decision):
			a.say("%s is being retried as %s, so this is for that wave.", v.App+v.VM, name)
			return a.decideWave(ctx, c, retry, v, d.signal, d.question)
		case ofThisWave && v.App+v.VM == "" && stops && mayShareVMs(ctx, c, run, retry):
			a.say("%s is being retried as %s, so this is for both.", id, name)
			// The wave is not kept waiting until its retry has been undone.
			detached := *v
			detached.detach = true
			err = a.withoutJSON().decideWave(ctx, c, retry, &detached, d.signal, d.question)
		default:
			a.say("%s is open too, and this is not for it.", name)
		}
		failures = errors.Join(failures, err)
	}
	return errors.Join(failures, a.decideWave(ctx, c, run, v, d.signal, d.question))
}

// hasScope reports whether a wave is known to have the app or the VM that a decision names.
func hasScope(ctx context.Context, c *starter.Client, wave starter.Run, d api.Decision) bool {
	status, err := c.WaveStatus(ctx, wave)
	return err == nil && len(concerned(status, d, false)) > 0
}

// rollBackWithRetries takes a wave's retries back before the wave. They would otherwise move its VMs again, or leave them moved.
func (a *app) rollBackWithRetries(ctx context.Context, c *starter.Client, id string, run starter.Run, v *verb) error {
	if v.VM != "" || id != record.WaveFamily(id) {
		defer a.tellOfRetries(ctx, c, id, run)
		return a.rollBackWave(ctx, c, run, v)
	}
	retries, err := retriesOf(ctx, c, id, run)
	refusals := retriesUnknown(id, err)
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
	if wave.WorkflowID == record.WaveFamily(wave.WorkflowID) {
		return true
	}
	first, unknown := c.WaveStatus(ctx, wave)
	later, err := c.WaveStatus(ctx, retry)
	return unknown != nil || err != nil || slices.ContainsFunc(later.Imports, func(again api.ImportStatus) bool {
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
