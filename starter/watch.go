package starter

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/vmferry/vmferry/api"
)

const (
	watchEvery = 500 * time.Millisecond
	// patience is how long a watch outlasts a Temporal that does not answer.
	patience = 5 * time.Minute
)

// Watch calls changed with each new status until the run ends, and returns the
// last. It outlasts restarts of workers and of Temporal.
func (c *Client) Watch(ctx context.Context, run Run, changed func(api.ImportStatus)) (api.ImportStatus, error) {
	var told *api.ImportStatus
	return watch(ctx, watchEvery, api.ImportStatus{ID: run.WorkflowID, Phase: api.PhasePreflight}, func() (api.ImportStatus, error) { return c.Status(ctx, run) },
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
	return watch(ctx, 2*watchEvery, api.WaveStatus{ID: run.WorkflowID, Phase: api.PhasePreflight}, func() (api.WaveStatus, error) { return c.WaveStatus(ctx, run) },
		func(status *api.WaveStatus, silence string) bool {
			if silence != "" {
				status.WaitingFor = silence
			}
			seen(*status)
			return status.Phase.Ended()
		})
}

// watch gives take the last status that was read and, if that is not fresh, what does not answer.
func watch[T any](ctx context.Context, every time.Duration, last T, read func() (T, error), take func(status *T, silence string) (ended bool)) (T, error) {
	for answered := time.Now(); ; {
		status, err := read()
		_, coded := errors.AsType[*api.Error](err)
		silence := ""
		switch {
		case ctx.Err() != nil:
			return last, ctx.Err()
		case errors.Is(err, ErrNoWorker):
			silence, answered = "a vmferry worker: none answers", time.Now()
		case err == nil:
			last, answered = status, time.Now()
		case coded || time.Since(answered) > patience:
			return last, err
		default:
			silence = "Temporal to answer"
		}
		if take(&last, silence) {
			return last, nil
		}
		if err := pause(ctx, every); err != nil {
			return last, err
		}
	}
}
