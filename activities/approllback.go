package activities

import (
	"context"
	"errors"
	"slices"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/view/text"
)

// about returns a job that reads on behalf of another record.
func (j *job) about(rec *record.Record) *job {
	other := &job{Activities: j.Activities, holder: j.holder, rec: rec}
	other.beat.Store(&api.Heartbeat{})
	return other
}

// memberRecords leaves out a member whose VM a later import has taken.
func (j *job) memberRecords(ctx context.Context, app *record.App) (records []*record.Record, err error) {
	for _, member := range app.Members {
		rec, err := j.records().Get(ctx, member.Record)
		switch {
		case err != nil:
			return nil, err
		case rec == nil:
			return nil, api.Errorf(api.CodeRecordLost, "Record %s/%s of %s was deleted, so its app cannot go back whole. Restore it.", j.Namespace, member.Record, member.VM)
		case rec.Key == member.Key:
			records = append(records, rec)
		}
	}
	return records, nil
}

func rollbackCommand(wave, app string) string {
	return "`vmferry rollback " + text.Shell(wave) + " --app " + text.Shell(app) + "`"
}

// turnApp marks a committed app as going back, once it is sure that every member has a source to go back to.
// Once all are up they begin to close and no longer watch, so from then on it refuses until all have ended.
func (j *job) turnApp(ctx context.Context, name string, who api.Decision) error {
	app, err := j.records().App(ctx, name)
	if err != nil || app.Rollback != nil {
		return err
	}
	records, err := j.memberRecords(ctx, app)
	if err != nil {
		return err
	}
	open := ""
	for _, rec := range records {
		if abandoned, err := j.abandoned(ctx, rec.Holder); err != nil {
			return err
		} else if rec.Holder != nil && !abandoned {
			open = rec.ID
		}
		// Its own rollback would be refused, with the other members halted already.
		if busy, err := j.retiringNow(ctx, rec); err != nil {
			return err
		} else if busy {
			return api.Errorf(api.CodeImportInProgress, "Workflow %s is retiring the source of %s. Let it end or terminate it, and try again.", text.Shell(rec.Retiring.WorkflowID), rec.VM.Name)
		}
		err := j.about(rec).confirmSource(ctx)
		if refusal, ok := errors.AsType[*api.Error](err); ok {
			return api.Errorf(refusal.Code, "The app cannot go back, because of %s. %s", rec.VM.Name, refusal.Message)
		} else if err != nil {
			return err
		}
	}
	_, err = j.records().SwapApp(ctx, name, func(app *record.App) error {
		switch {
		case app.Rollback != nil:
		case app.SourceDestroyed() != "":
			return errAppDestroyed(app)
		case open != "" && len(app.Lacking(record.Up, nil)) == 0:
			return api.Errorf(api.CodeRefused, "The app has been verified, and import %s is cleaning up. When that has ended, use %s.", text.Shell(open), rollbackCommand(app.WaveID, app.Name))
		default:
			app.Rollback = &who
		}
		return nil
	})
	return err
}

// AppRollbackInput is the argument of BeginAppRollback.
type AppRollbackInput struct {
	api.AppRef
	// Done holds the records that have been dealt with. An app has several if VMs were added to it, and its wave started again.
	Done []string `json:"done,omitempty"`
}

// BeginAppRollback marks an app as going back, and returns the name of its record, or "" if
// there is no more. Its open imports then turn by themselves.
func (a *Activities) BeginAppRollback(ctx context.Context, in AppRollbackInput) (string, error) {
	return execute(ctx, a, Ref{}, func(j *job) (string, error) {
		runs, err := a.records().AppRuns(ctx, in.Wave, in.App)
		if err != nil {
			return "", err
		}
		if slices.ContainsFunc(runs, func(run record.AppRun) bool { return run.Begun && run.Abort == nil && !run.Committed() }) {
			return "", api.Errorf(api.CodeRefused, "App %q is in the middle of a cutover that has not committed. Use cancel.", in.App)
		}
		for _, run := range runs {
			if !run.Committed() || slices.Contains(in.Done, run.Record) {
				continue
			}
			if records, err := j.memberRecords(ctx, run.App); err != nil {
				return "", err
			} else if len(records) > 0 {
				return run.Record, j.turnApp(ctx, run.Record, api.Decision{By: in.By, Ticket: in.Ticket, Reason: in.Reason})
			}
		}
		if in.Done != nil {
			return "", nil
		}
		return "", api.Errorf(api.CodeImportNotFound,
			"Wave %q has no committed app %q, or later imports have taken its VMs, so there is nothing to roll back. Before the commit, use cancel.", in.Wave, in.App)
	})
}

// AppProgressInput is the argument of WaitForAppRollback.
type AppProgressInput struct {
	Record string `json:"record"`
	// Started holds the ids of the imports for which a Rollback has been started.
	Started []string `json:"started,omitempty"`
}

// AppProgress is how an app's rollback stands.
type AppProgress struct {
	Imports []api.ImportStatus `json:"imports"`
	// Due holds the imports that have no workflow left to take them back. With none, all are back.
	Due []api.ImportStatus `json:"due,omitempty"`
}

// WaitForAppRollback waits until every member has rolled back, or some need a Rollback workflow.
func (a *Activities) WaitForAppRollback(ctx context.Context, in AppProgressInput) (AppProgress, error) {
	return execute(ctx, a, Ref{}, func(j *job) (progress AppProgress, err error) {
		app, err := a.records().App(ctx, in.Record)
		if err != nil {
			return progress, err
		}
		err = j.wait(ctx, deadline{every: 3 * a.Timing.Retry}, func() (pending string, err error) {
			records, err := j.memberRecords(ctx, app)
			progress = AppProgress{}
			for _, rec := range records {
				entry := api.ImportStatus{ID: rec.ID, Source: rec.Status().Source, Wave: rec.Wave, App: app.Name}.Following(rec.Status())
				abandoned, err := j.abandoned(ctx, rec.Holder)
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
	})
}
