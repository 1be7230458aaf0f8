package activities

import (
	"context"
	"fmt"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/forklift"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/k8sclient"
)

const (
	// progressStep is how many percentage points are worth a line of history.
	progressStep = 5
	// cutoverOverhead allows for the shutdown, Forklift's snapshots, the handoff and the start.
	cutoverOverhead = time.Minute
	// refreshMargin is how long before a refresh a shutdown may no longer begin.
	refreshMargin = 2 * time.Minute
)

// StartPrecopy starts a warm Migration, which copies while the source runs.
func (a *Activities) StartPrecopy(ctx context.Context, in AttemptRef) error {
	return act(ctx, a, in.Ref, forward, func(j *job) error { return a.forklift().EnsureMigration(ctx, j.attempt(in.Attempt)) })
}

// StartCopy copies the stopped source: all of it, or what changed since a warm copy.
func (a *Activities) StartCopy(ctx context.Context, in PlanInput) error {
	return act(ctx, a, in.Ref, forward, func(j *job) error {
		attempt := j.attempt(in.Attempt)
		if j.rec.Input.Warm {
			if _, err := j.stoppedVM(ctx); err != nil {
				return err
			}
			return a.forklift().EnsureCutover(ctx, attempt)
		}
		if transfer, err := a.forklift().Transfer(ctx, attempt); err != nil || transfer.State != forklift.Absent {
			return err
		}
		live, _, err := j.syncInventory(ctx, in.Provider, j.stoppedVM)
		if err != nil {
			return err
		}
		// The handoff accepts only copies of the files that were current at the shutdown.
		if err := j.update(ctx, func(rec *record.Record) { rec.VM.Disks = live.Disks }); err != nil {
			return err
		}
		return a.forklift().EnsureMigration(ctx, attempt)
	})
}

// Copied is how far a transfer has come.
type Copied struct {
	Done     bool          `json:"done,omitempty"`
	Progress *api.Progress `json:"progress,omitempty"`
	Precopy  *api.Precopy  `json:"precopy,omitempty"`
}

// CopyInput is the argument of the activities that follow a transfer.
type CopyInput struct {
	AttemptRef
	// Known is what the workflow has been told so far.
	Known Copied `json:"known"`
	// First is true to wait for a warm Migration's first copy, and false for its end.
	First bool `json:"first,omitempty"`
}

// WaitForCopy waits for the end of a copy. It also returns, not Done, when the
// progress has grown enough to be worth telling the workflow.
func (a *Activities) WaitForCopy(ctx context.Context, in CopyInput) (Copied, error) {
	return onRecord(ctx, a, in.Ref, forward, func(j *job) (Copied, error) {
		began, known := time.Now(), 0
		if in.Known.Progress != nil {
			known = in.Known.Progress.Percent
		}
		t, err := j.follow(ctx, in.Attempt, 0, func(t forklift.Transfer) string {
			grown := t.Progress.Percent >= known+progressStep && time.Since(began) >= a.Timing.Progress
			if grown || copyDone(t, in.First) {
				return ""
			}
			return describeTransfer(t)
		})
		result := copied(t)
		result.Done = copyDone(t, in.First)
		return result, err
	})
}

func copyDone(t forklift.Transfer, first bool) bool {
	return t.State == forklift.Succeeded || first && t.Copies > 0
}

// WaitForRefresh waits until a warm Migration has made another copy, or failed.
func (a *Activities) WaitForRefresh(ctx context.Context, in CopyInput) (Copied, error) {
	return onRecord(ctx, a, in.Ref, forward, func(j *job) (Copied, error) {
		began := time.Now()
		t, err := j.follow(ctx, in.Attempt, 0, func(t forklift.Transfer) string {
			if in.Known.Precopy == nil || t.Copies > in.Known.Precopy.Copies || time.Since(began) > 24*time.Hour {
				return ""
			}
			return "the next refresh of the copy"
		})
		return copied(t), err
	})
}

// WaitForPause waits for a moment when a warm source may be shut down: the copy
// rests, and no refresh is about to start. Forklift finishes a refresh before
// it cuts over, and that time would be downtime.
func (a *Activities) WaitForPause(ctx context.Context, in AttemptRef) (Copied, error) {
	return onRecord(ctx, a, in.Ref, forward, func(j *job) (Copied, error) {
		t, err := j.follow(ctx, in.Attempt, a.Timing.Queue, func(t forklift.Transfer) string {
			if t.State == forklift.Paused && time.Until(t.NextAt) > min(refreshMargin, t.NextAt.Sub(t.LastEnd)/2) {
				return ""
			}
			return "Forklift to finish a refresh of the copy"
		})
		return copied(t), err
	})
}

func copied(t forklift.Transfer) Copied {
	var c Copied
	if t.Progress.TotalBytes > 0 {
		c.Progress = &t.Progress
	}
	if t.Copies > 0 {
		downtime := (t.LastEnd.Sub(t.LastStart) + cutoverOverhead).Round(time.Second)
		c.Precopy = &api.Precopy{Copies: t.Copies, LastAt: t.LastStart, NextAt: t.NextAt, ExpectedDowntime: api.Duration(downtime.String())}
	}
	return c
}

func describeTransfer(t forklift.Transfer) string {
	switch t.State {
	case forklift.Blocked:
		return "Forklift to take up the Migration"
	case forklift.Queued:
		return "a free slot in Forklift's queue"
	default:
		return "the disk transfer (Forklift is at " + t.Phase + ")"
	}
}

// follow watches a Migration until pending returns "". It fails when the
// Migration does, or rests for too long: Forklift has no timeouts of its own.
func (j *job) follow(ctx context.Context, number int, limit time.Duration, pending func(forklift.Transfer) string) (t forklift.Transfer, err error) {
	// Forklift's reasons may quote the password, which scrub must therefore know.
	if found, err := j.sources().Get(ctx, j.rec.Input.Source); err == nil {
		j.source = found
	} else if j.permanent(err, 1) == nil {
		return t, err
	}
	attempt := j.attempt(number)
	position, moved, read := "", time.Now(), time.Now()
	err = j.wait(ctx, deadline{
		limit: limit, code: api.CodeRefused, advice: forkliftAdvice, watches: []k8sclient.Watch{j.forklift().WatchMigration(attempt)},
	}, func() (string, error) {
		now, err := j.forklift().Transfer(ctx, attempt)
		if err != nil && time.Since(read) > j.Timing.Queue {
			return "", api.Errorf(api.CodeStepFailed, "The Migration could not be read for %s: %v. Check the cluster's API server.", j.Timing.Queue, err)
		} else if err != nil {
			return "", err
		}
		t, read = now, time.Now()
		j.report(func(beat *api.Heartbeat) { c := copied(t); beat.Progress, beat.Precopy = c.Progress, c.Precopy })
		// A Migration that flaps between Blocked and Running has not moved. One that rests
		// between refreshes need not, even while vCenter or Forklift is away.
		if at := fmt.Sprint(t.Phase, t.Progress.Bytes, t.Copies); at != position || t.Resting {
			position, moved = at, time.Now()
		}
		if err := j.transferFault(ctx, t, time.Since(moved)); err != nil {
			return "", err
		}
		return pending(t), nil
	})
	return t, err
}

func (j *job) transferFault(ctx context.Context, t forklift.Transfer, rested time.Duration) error {
	switch t.State {
	case forklift.Succeeded:
		return nil
	case forklift.Failed:
		return api.Errorf(api.CodeTransferFailed, "Forklift's copy failed: %s. Check the logs of CDI's importer pods in %s.", t.Reason, j.rec.Target.Namespace)
	case forklift.Canceled, forklift.Absent:
		return api.Errorf(api.CodeTransferCanceled, "Someone else canceled or deleted the Migration, or edited its Plan, maps or providers. Leave vmferry's objects alone, and import again.")
	}
	allowed := j.allowedRest(t)
	if !t.Suspect && rested < allowed {
		return nil
	}
	diagnosis, err := j.forklift().Diagnose(ctx, t, j.rec.Target.Namespace)
	switch {
	case err != nil:
		return err
	case diagnosis.Failed:
		return api.Errorf(api.CodeTransferFailed, "A DataVolume failed. %s Check the logs of CDI.", diagnosis.Text)
	case rested >= allowed:
		return api.Errorf(api.CodeTransferStalled,
			"The copy rested at %d%% for %s, waiting for %s. %s Check that Forklift runs, and that the cluster's nodes reach the ESXi host on ports 443 and 902.",
			t.Progress.Percent, allowed, describeTransfer(t), diagnosis.Text)
	}
	return nil
}

// allowedRest is how long a Migration may show no change.
func (j *job) allowedRest(t forklift.Transfer) time.Duration {
	switch {
	case t.State == forklift.Queued:
		return j.Timing.Queue
	case t.State == forklift.Blocked && t.Phase == "":
		return j.Timing.Validation
	}
	allowed := j.Timing.Stall
	for _, disk := range t.Disks {
		// A finished disk is no excuse for one that has not begun.
		if disk.Percent < 100 || t.Progress.Percent == 100 {
			allowed = max(allowed, j.Timing.StallAfter(disk.TotalBytes, disk.Percent))
		}
	}
	return allowed
}
