package apps

import (
	"context"
	"errors"
	"slices"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/guard"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/view/text"
)

// watchApp waits until the app is aborted or rolled back.
func watchApp(ctx context.Context, imp *execution.Import, in activities.WatchInput) (turn activities.Reversal, err error) {
	// It runs beside every other step, and what it waits for is no news.
	silent := imp.About(imp.Record)
	err = Wait(ctx, silent, execution.Deadline{Every: 60 * imp.Timing.Retry}, func(app *record.App) (string, error) {
		turn = activities.Reversal{Abort: app.Abort, Rollback: app.Rollback}
		turn.Begun = in.UntilBegun && app.Begun && turn == activities.Reversal{}
		if turn == (activities.Reversal{}) {
			return "the app", nil
		}
		return "", nil
	})
	return turn, err
}

// abort takes an app back, unless it has committed. A wave calls it for a member that cannot.
func abort(ctx context.Context, run *execution.Run, in activities.AbortInput) error {
	_, err := Abort(ctx, run, in)
	return err
}

// RollbackCommand is what takes a committed app back, for messages.
func RollbackCommand(wave, app string) string {
	return "`vmferry rollback " + text.Shell(wave) + " --app " + text.Shell(app) + "`"
}

// TurnBack marks a committed app as going back, once it is sure that every member has a source to go back to.
// Once all are up they begin to close and no longer watch, so from then on it refuses until all have ended.
func TurnBack(ctx context.Context, run *execution.Run, name string, who api.Decision) error {
	app, err := run.Records().App(ctx, name)
	if err != nil || app.Rollback != nil {
		return err
	}
	records, err := MemberRecords(ctx, run, app)
	if err != nil {
		return err
	}
	open := ""
	for _, rec := range records {
		if abandoned, err := run.Abandoned(ctx, rec.Holder); err != nil {
			return err
		} else if rec.Holder != nil && !abandoned {
			open = rec.ID
		}
		// Its own rollback would be refused, with the other members halted already.
		if busy, err := run.BeingRetired(ctx, rec); err != nil {
			return err
		} else if busy {
			return api.Errorf(api.CodeImportInProgress, "Workflow %s is retiring the source of %s. Let it end or terminate it, and try again.", text.Shell(rec.Retiring.WorkflowID), rec.VM.Name)
		}
		err := guard.MayRollBack(ctx, run.About(rec))
		if refusal, ok := errors.AsType[*api.Error](err); ok {
			return api.Errorf(refusal.Code, "The app cannot go back, because of %s. %s", rec.VM.Name, refusal.Message)
		} else if err != nil {
			return err
		}
	}
	_, err = run.Records().SwapApp(ctx, name, func(app *record.App) error {
		switch {
		case app.Rollback != nil:
		case app.SourceDestroyed() != "":
			return errAppDestroyed(app)
		case open != "" && len(app.Lacking(record.Up, nil)) == 0:
			return api.Errorf(api.CodeRefused, "The app has been verified, and import %s is cleaning up. When that has ended, use %s.", text.Shell(open), RollbackCommand(app.WaveID, app.Name))
		default:
			app.Rollback = &who
		}
		return nil
	})
	return err
}

func errAppDestroyed(app *record.App) error {
	return api.Errorf(api.CodeSourceDestroyed, "The app cannot go back, because the source of %s is being destroyed. If that was cut short, `vmferry retire` on its import calls it off.", app.SourceDestroyed())
}

// beginAppRollback marks an app as going back, and returns the name of its record, or "" if
// there is no more. Its open imports then turn by themselves.
func beginAppRollback(ctx context.Context, run *execution.Run, in activities.AppRollbackInput) (string, error) {
	runs, err := run.Records().AppRuns(ctx, in.Wave, in.App)
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(runs, func(past record.AppRun) bool { return past.Begun && past.Abort == nil && !past.Committed() }) {
		return "", api.Errorf(api.CodeRefused, "App %q is in the middle of a cutover that has not committed. Use cancel.", in.App)
	}
	for _, past := range runs {
		if !past.Committed() || slices.Contains(in.Done, past.Record) {
			continue
		}
		if records, err := MemberRecords(ctx, run, past.App); err != nil {
			return "", err
		} else if len(records) > 0 {
			return past.Record, TurnBack(ctx, run, past.Record, api.Decision{By: in.By, Ticket: in.Ticket, Reason: in.Reason})
		}
	}
	if in.Done != nil {
		return "", nil
	}
	return "", api.Errorf(api.CodeImportNotFound,
		"Wave %q has no committed app %q, or later imports have taken its VMs, so there is nothing to roll back. Before the commit, use cancel.", in.Wave, in.App)
}

// waitForAppRollback waits until every member has rolled back, or some need a Rollback workflow.
func waitForAppRollback(ctx context.Context, run *execution.Run, in activities.AppProgressInput) (progress activities.AppProgress, err error) {
	app, err := run.Records().App(ctx, in.Record)
	if err != nil {
		return progress, err
	}
	err = run.Wait(ctx, execution.Deadline{Every: 3 * run.Timing.Retry}, func() (pending string, err error) {
		records, err := MemberRecords(ctx, run, app)
		progress = activities.AppProgress{}
		for _, rec := range records {
			entry := api.ImportStatus{ID: rec.ID, Source: rec.Status().Source, Wave: rec.Wave, App: app.Name}.Following(rec.Status())
			abandoned, err := run.Abandoned(ctx, rec.Holder)
			switch {
			case err != nil:
				return "", err
			case rec.Outcome == api.PhaseRolledBack:
			case (rec.Holder == nil || abandoned) && !slices.Contains(in.Started, rec.ID):
				progress.Due, entry.Phase = append(progress.Due, entry), api.PhaseRestoring
			default:
				pending, entry.Phase = rec.VM.Name+" to go back", api.PhaseRestoring
			}
			progress.Imports = append(progress.Imports, entry)
		}
		if progress.Due != nil {
			return "", nil
		}
		return pending, err
	})
	return progress, err
}
