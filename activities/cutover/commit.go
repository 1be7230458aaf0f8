package cutover

import (
	"cmp"
	"context"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/apps"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/guard"
	"github.com/vmferry/vmferry/activities/quota"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
)

// commit makes the target the active copy, if that is whole, the quota still lets it start, and the source is still off and unchanged.
// For a member of an app the app's record decides, and the member's own follows it.
func commit(ctx context.Context, imp *execution.Import, _ activities.Ref) error {
	return commitIf(ctx, imp, func() error {
		if _, err := imp.StoppedVM(ctx); err != nil {
			return err
		}
		if err := guard.RequireShutdown(imp); err != nil {
			return err
		}
		if ranMeanwhile(ctx, imp) {
			return api.Errorf(api.CodeSourceChanged, "Something powered the source on and off again during the cutover, so the copy may be out of date. Find what did, and import again.")
		}
		return nil
	})
}

func commitIf(ctx context.Context, imp *execution.Import, checkSource func() error) error {
	if imp.Record.Committed() {
		return nil
	}
	if imp.Record.Stage != record.Copied {
		return execution.ErrNotCopied
	}
	if err := quota.Hold(ctx, imp); err != nil {
		return err
	}
	if err := guard.TargetIsWhole(ctx, imp); err != nil {
		return err
	}
	if err := checkSource(); err != nil {
		return err
	}
	if imp.Record.App != nil {
		if err := commitApp(ctx, imp); err != nil {
			return err
		}
	}
	return imp.Update(ctx, (*record.Record).Commit)
}

// ranMeanwhile is a second guard beside the source's power, and its time is downtime. So a vCenter that is slow to answer is passed over.
func ranMeanwhile(ctx context.Context, imp *execution.Import) (ran bool) {
	limited, cancel := context.WithTimeout(ctx, imp.Timing.Step/6)
	defer cancel()
	vcenter, err := imp.VCenter(limited)
	if err == nil {
		ran, err = vcenter.StartedSince(limited, imp.Record.VM.ID, cmp.Or(imp.Record.Transfer.Since, imp.Record.Shutdown.RequestedAt))
	}
	if err != nil {
		activity.GetLogger(ctx).Warn("The source's events were not checked", "error", imp.Scrub(err.Error()))
	}
	return ran
}

// commitApp casts this member's vote. The write that casts the last one commits them all.
func commitApp(ctx context.Context, imp *execution.Import) error {
	if _, err := apps.Change(ctx, imp, func(app *record.App, member *record.Member) {
		member.Reach(record.Checked)
		if app.Abort == nil && !app.Committed() && len(app.Members) == imp.Record.App.Size && len(app.Lacking(record.Checked, nil)) == 0 {
			app.CommittedAt = time.Now().UTC()
		}
	}); err != nil {
		return err
	}
	return apps.Wait(ctx, imp, execution.Deadline{Limit: imp.Timing.Handoff, Code: api.CodeAppFailed, Advice: "Look at that VM's import."}, func(app *record.App) (string, error) {
		if app.Committed() {
			return "", nil
		}
		return apps.Pending(app, record.Checked, nil), apps.Follow(ctx, imp, app)
	})
}
