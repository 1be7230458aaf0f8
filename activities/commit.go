package activities

import (
	"cmp"
	"context"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
)

// Commit makes the target the active copy, if the source is still off and unchanged.
// For a member of an app the app's record decides, and the member's own follows it.
func (a *Activities) Commit(ctx context.Context, ref Ref) error {
	return act(ctx, a, ref, forward, func(j *job) error {
		if j.rec.Committed() {
			return nil
		}
		if _, err := j.stoppedVM(ctx); err != nil {
			return err
		}
		if j.ranMeanwhile(ctx) {
			return api.Errorf(api.CodeSourceChanged, "Something powered the source on and off again during the cutover, so the copy may be out of date. Find what did, and import again.")
		}
		if j.rec.App != nil {
			if err := j.commitApp(ctx); err != nil {
				return err
			}
		}
		return j.update(ctx, commit)
	})
}

// ranMeanwhile is a second guard beside the source's power, and its time is downtime. So a vCenter that is slow to answer is passed over.
func (j *job) ranMeanwhile(ctx context.Context) (ran bool) {
	limited, cancel := context.WithTimeout(ctx, j.Timing.Step/6)
	defer cancel()
	vcenter, err := j.vcenter(limited)
	if err == nil {
		ran, err = vcenter.StartedSince(limited, j.rec.VM.ID, cmp.Or(j.rec.Transfer.Since, j.rec.Shutdown.RequestedAt))
	}
	if err != nil {
		activity.GetLogger(ctx).Warn("The source's events were not checked", "error", j.scrub(err.Error()))
	}
	return ran
}

func commit(rec *record.Record) {
	if !rec.Committed() {
		rec.Active, rec.CommittedAt = api.SideTarget, time.Now().UTC()
		rec.Log("committed", api.Decision{})
	}
}

// commitApp casts this member's vote. The write that casts the last one commits them all.
func (j *job) commitApp(ctx context.Context) error {
	if _, err := j.changeApp(ctx, func(app *record.App, member *record.Member) {
		member.Reach(record.Checked)
		if app.Abort == nil && !app.Committed() && len(app.Members) == j.rec.App.Size && len(app.Lacking(record.Checked, nil)) == 0 {
			app.CommittedAt = time.Now().UTC()
		}
	}); err != nil {
		return err
	}
	return j.waitForApp(ctx, deadline{limit: j.Timing.Handoff, code: api.CodeAppFailed, advice: "Look at that VM's import."}, func(app *record.App) (string, error) {
		if app.Committed() {
			return "", nil
		}
		return pendingMembers(app, record.Checked, nil), j.followApp(ctx, app)
	})
}
