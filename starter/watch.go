package starter

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/statusquery"
)

const (
	watchEvery = 500 * time.Millisecond
	// slowestWatch is how seldom a watch comes to look while nothing changes.
	slowestWatch = 5 * time.Second
	// patience is how long a watch outlasts a Temporal that does not answer.
	patience = 5 * time.Minute
)

// Watch calls changed with each new status until the run ends, and returns the
// last. It outlasts restarts of workers and of Temporal. While nothing changes
// it looks less often, and sends next to no queries, which Temporal Cloud bills.
func (c *Client) Watch(ctx context.Context, run Run, changed func(api.ImportStatus)) (api.ImportStatus, error) {
	var told *api.ImportStatus
	c = c.remembering()
	return watch(ctx, pace[api.ImportStatus]{watchEvery, isUrgent}, api.ImportStatus{ID: run.WorkflowID, Phase: api.PhasePreflight}, func() (api.ImportStatus, error) { return c.Status(ctx, run) },
		func(status *api.ImportStatus, silence string) bool {
			if silence != "" {
				status.WaitingFor = silence
			}
			if told == nil || !reflect.DeepEqual(status, told) {
				told = new(*status)
				changed(*status)
			}
			return status.Phase.Ended()
		})
}

// WatchWave is Watch for a wave, but calls seen each time that it looks.
func (c *Client) WatchWave(ctx context.Context, run Run, seen func(api.WaveStatus)) (api.WaveStatus, error) {
	c = c.remembering()
	return watch(ctx, pace[api.WaveStatus]{2 * watchEvery, anyIsUrgent}, api.WaveStatus{ID: run.WorkflowID, Phase: api.PhasePreflight}, func() (api.WaveStatus, error) { return c.WaveStatus(ctx, run) },
		func(status *api.WaveStatus, silence string) bool {
			if silence != "" {
				status.WaitingFor = silence
			}
			seen(*status)
			return status.Phase.Ended()
		})
}

func (c *Client) remembering() *Client { return New(new(statusquery.Memory).Client(c.temporal)) }

// pace says how often a watch looks.
type pace[T any] struct {
	quickest time.Duration
	// urgent is true of a status that is watched at the quickest, however long it has lasted.
	urgent func(status T, now time.Time) bool
}

// pause is a tenth of the time since the last change, within bounds.
func (p pace[T]) pause(status T, changed, now time.Time) time.Duration {
	if p.urgent(status, now) {
		return p.quickest
	}
	return max(p.quickest, min(now.Sub(changed)/10, slowestWatch))
}

// isUrgent is true while the VM is down, and around the approved time of its cutover.
func isUrgent(status api.ImportStatus, now time.Time) bool {
	if approval := status.Approval; status.Phase == api.PhaseAwaitingCutover && approval != nil {
		return approval.At.Sub(now).Abs() <= 2*slowestWatch
	}
	return slices.Contains([]api.Phase{api.PhaseCopying, api.PhaseHandingOff, api.PhaseStarting, api.PhaseVerifying, api.PhaseRestoring}, status.Phase)
}

func anyIsUrgent(wave api.WaveStatus, now time.Time) bool {
	return slices.ContainsFunc(wave.Imports, func(status api.ImportStatus) bool { return isUrgent(status, now) })
}

// watch gives take the last status that was read and, if that is not fresh, what does not answer.
func watch[T any](ctx context.Context, p pace[T], last T, read func() (T, error), take func(status *T, silence string) (ended bool)) (T, error) {
	answered, changed := time.Now(), time.Now()
	for {
		status, err := read()
		_, coded := errors.AsType[*api.Error](err)
		silence := ""
		switch {
		case ctx.Err() != nil:
			return last, ctx.Err()
		case errors.Is(err, ErrNoWorker):
			silence, answered = "a vmferry worker: none answers", time.Now()
		case err == nil:
			if !reflect.DeepEqual(status, last) {
				changed = time.Now()
			}
			last, answered = status, time.Now()
		case coded || time.Since(answered) > patience:
			return last, err
		default:
			silence = "Temporal to answer"
		}
		if take(&last, silence) {
			return last, nil
		}
		if err := pause(ctx, p.pause(last, changed, time.Now())); err != nil {
			return last, err
		}
	}
}
