package starter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/vmferry/vmferry/api"
)

const (
	checkTimeout    = 5 * time.Minute
	parallelQueries = 16
	// mostFollowUps bounds the rollbacks and recoveries that are looked up for a wave that has ended.
	mostFollowUps = 5000
)

// StartWave starts a wave, which checks its own document. id may be empty, for the wave's name.
func (c *Client) StartWave(ctx context.Context, id string, wave api.Wave) (Run, error) {
	if err := c.checkWorker(ctx); err != nil {
		return Run{}, err
	}
	return c.start(ctx, cmp.Or(id, wave.Name), summary("Wave %s from %s", wave.Name, wave.Source), api.WorkflowWave, wave)
}

// CheckWave returns what would stop a wave or any of its VMs now, and how long each is expected to take.
func (c *Client) CheckWave(ctx context.Context, wave api.Wave) (api.WaveCheck, error) {
	return ask[api.WaveCheck](ctx, c, api.WorkflowCheckWave, summary("Check wave %s in %s", wave.Name, wave.Source), checkTimeout, wave)
}

// RollbackApp goes back to the sources of an app that has committed, whether its wave is open, closed or forgotten.
func (c *Client) RollbackApp(ctx context.Context, ref api.AppRef) (Run, error) {
	if failure := ref.Validate(); failure != nil {
		return Run{}, failure
	}
	if err := c.checkWorker(ctx); err != nil {
		return Run{}, err
	}
	return c.start(ctx, api.AppRollbackID(ref.Wave, ref.App), summary("Roll back app %s%s", ref.App, ""), api.WorkflowRollbackApp, ref)
}

// WaveStatus returns a wave's status, with each working import as that import has it now,
// and with the rollbacks and recoveries that came after the wave's end.
func (c *Client) WaveStatus(ctx context.Context, run Run) (status api.WaveStatus, err error) {
	d, err := c.describe(ctx, run.WorkflowID, "")
	if d != nil && run.RunID != "" && runOf(d).RunID != run.RunID {
		d, err = c.describe(ctx, run.WorkflowID, run.RunID) // a later wave has taken its id
	}
	if err != nil {
		return status, err
	}
	if d == nil {
		return status, notFound(run.WorkflowID)
	}
	stale, find := func(entry api.ImportStatus) bool { return entry.Admitted }, c.find
	if open(d) {
		status, err = query[api.WaveStatus](ctx, c, run.WorkflowID, lastOf(run, d).RunID)
	} else if status, err = outcome(ctx, c, lastOf(run, d), terminatedWave(run)); err == nil {
		var followUps []string
		followUps, err = c.list(ctx, fmt.Sprintf("WorkflowType IN (%q, %q) AND StartTime > %q",
			api.WorkflowRollback, api.WorkflowRecover, startOf(d).Format(time.RFC3339)), mostFollowUps)
		stale = func(entry api.ImportStatus) bool {
			return slices.Contains(followUps, api.SequelID(api.WorkflowRollback, entry.ID)) || slices.Contains(followUps, api.SequelID(api.WorkflowRecover, entry.ID))
		}
		// A later import of the VM does not undo what became of this wave's.
		find = func(ctx context.Context, id string) (*description, error) { return c.lastFollowUp(ctx, id, d) }
	}
	if err != nil {
		return status, err
	}
	var asking sync.WaitGroup
	lanes := make(chan struct{}, parallelQueries)
	for i, entry := range status.Imports {
		if stale(entry) {
			asking.Go(func() {
				lanes <- struct{}{}
				if found, err := find(ctx, entry.ID); err == nil && found != nil && found != d {
					status.Imports[i] = c.freshen(ctx, run.WorkflowID, entry, found)
				}
				<-lanes
			})
		}
	}
	asking.Wait()
	status.Totals = api.TotalsOf(status.Imports)
	return status, nil
}

// freshen keeps the wave's own word if the import does not answer, or if its id is now another's.
func (c *Client) freshen(ctx context.Context, wave string, entry api.ImportStatus, found *description) api.ImportStatus {
	// One that has just ended may be an earlier import of the VM, and the wave hears of its own at once.
	if entry.Admitted && !open(found) {
		return entry
	}
	if own, err := c.Status(ctx, runOf(found)); err == nil && (own.Wave == wave || entry.AlreadyImported) {
		return entry.Following(own)
	}
	return entry
}

func terminatedWave(run Run) api.WaveStatus {
	return api.WaveStatus{ID: run.WorkflowID, Phase: api.PhaseFailed, Imports: []api.ImportStatus{}, Error: api.Errorf(api.CodeTerminated,
		"The wave was terminated. Its imports were told to cancel, and those that had committed go on: see them with `vmferry status`.")}
}
