package goback

import (
	"context"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/apps"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/preflight"
	"github.com/vmferry/vmferry/activities/retire"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/view/text"
)

// findRecord returns the name of the record of an import that has ended.
func findRecord(ctx context.Context, run *execution.Run, in api.ImportRef) (string, error) {
	if in.ID == "" {
		resolved, err := preflight.FindVM(ctx, run, api.VMRef{Source: in.Source, VM: in.VM})
		return resolved.Record, err
	}
	found, err := run.Records().WithID(ctx, in.ID)
	switch {
	case err != nil:
		return "", err
	case len(found) == 0:
		return "", api.Errorf(api.CodeImportNotFound,
			"No record belongs to import %q. It changed nothing, or a later import of its VM has taken its place. `vmferry report` lists the ids; to name a VM instead, add --source.", in.ID)
	case len(found) > 1:
		return "", api.Errorf(api.CodeVMAmbiguous,
			"The id %q was used for %d VMs, among them %s and %s. Name the VM instead, with --source.", in.ID, len(found), found[0].VM.ID, found[1].VM.ID)
	}
	return found[0].Name(), nil
}

// reopen takes over the record of an import whose workflow has ended. For a
// rollback it first makes sure that there is a source to go back to.
func reopen(ctx context.Context, run *execution.Run, in activities.ReopenInput) (result activities.Reopened, err error) {
	rec, err := run.Records().Get(ctx, in.Record)
	if err != nil {
		return result, err
	}
	if rec == nil {
		return result, api.Errorf(api.CodeImportNotFound, "This VM has no record, so vmferry has never changed it.")
	}
	imp := run.On(rec)
	closed := imp.Record.Holder == nil && (!in.Rollback || imp.Record.Outcome == api.PhaseRolledBack)
	if !closed && !imp.Record.HeldBy(run.Holder) {
		if err := takeOver(ctx, imp, in); err != nil {
			return result, err
		}
	}
	result = activities.Reopened{Status: imp.Record.Status(), Input: imp.Record.Input, Closed: closed, Committed: imp.Record.Committed(), GoingBack: imp.Record.GoingBack, App: imp.Record.App}
	return result, nil
}

// mayRollBack refuses a rollback that has no source to go back to, or that would split an app.
// It reports whether the import's app has committed, which a terminated import may not have noted.
func mayRollBack(ctx context.Context, imp *execution.Import, rollback bool) (appCommitted bool, err error) {
	switch {
	case !rollback || imp.Record.GoingBack || imp.Record.App == nil && !imp.Record.Committed():
		return false, nil
	case imp.Record.App == nil || imp.Record.Retirement.Doomed():
		return false, imp.ConfirmSource(ctx)
	}
	app, err := imp.Records().App(ctx, imp.Record.App.Record)
	switch {
	case err != nil:
		return false, err
	case imp.Record.Committed() && !app.Committed():
		// The app's record is gone, and with it the list of the others.
		return false, api.Errorf(api.CodeRecordLost, "The record of the import's app, %s/%s, was deleted. Restore it.", imp.Namespace, imp.Record.App.Record)
	case app.Committed() && app.Rollback == nil:
		return false, api.Errorf(api.CodeRefused, "%s moved as part of app %q, which goes back as one. Use %s.", imp.Record.VM.Name, app.Name, apps.RollbackCommand(app.WaveID, app.Name))
	}
	return app.Committed(), nil
}

func takeOver(ctx context.Context, imp *execution.Import, in activities.ReopenInput) error {
	if err := retire.Await(ctx, imp); err != nil {
		return err
	}
	if imp.Record.Stage == record.Copying {
		// A Cozystack that does not answer must not keep a source off. The power-on looks again.
		if ours, _, _ := imp.Target().Started(ctx); ours {
			return errRecordOutdated(imp)
		}
	}
	appCommitted, err := mayRollBack(ctx, imp, in.Rollback)
	if err != nil {
		return err
	}
	key := imp.Record.Key
	next, err := imp.Records().Swap(ctx, in.Record, func(rec *record.Record) (*record.Record, error) {
		if rec == nil || rec.Key != key {
			return nil, api.Errorf(api.CodeImportInProgress, "The VM's record changed just now. Look at its status, and try again.")
		}
		if rec.HeldBy(imp.Holder) {
			return rec, nil
		}
		if err := retire.Outrank(ctx, imp, rec); err != nil {
			return nil, err
		}
		if appCommitted {
			rec.Commit()
		}
		id := text.Shell(rec.ID)
		abandoned, err := imp.Abandoned(ctx, rec.Holder)
		switch {
		case err != nil:
			return nil, err
		case rec.Holder != nil && !abandoned:
			return nil, api.Errorf(api.CodeImportInProgress, "Workflow %s is still open, so send it the signal instead: cancel before the commit, or rollback after it.", text.Shell(rec.Holder.WorkflowID))
		case in.Rollback && !rec.Committed() && abandoned:
			return nil, api.Errorf(api.CodeRefused, "Import %s was terminated before its commit. Undo it with `vmferry recover %s`.", id, id)
		case in.Rollback && !rec.Committed():
			return nil, api.Errorf(api.CodeRefused, "Import %s ended %s before its commit, so the source is still the active copy and there is nothing to roll back.", id, rec.Outcome)
		case in.Rollback:
			rec.GoingBack = true
			rec.Log(record.RollbackRequested, in.Who)
		default:
			rec.Log("recovery requested", in.Who)
		}
		rec.Holder, rec.Outcome = &imp.Holder, ""
		return rec, nil
	})
	if err == nil {
		imp.Record = next
	}
	return err
}

// errRecordOutdated tells of a VMInstance that the import has made, although its record says that the disks are still being copied.
func errRecordOutdated(imp *execution.Import) error {
	target := imp.Record.Target
	return api.Errorf(api.CodeRecordLost,
		"Record %s/%s is older than the import's VMInstance %s/%s, as one from a backup would be, so it cannot say which copy should run. "+
			"Restore a newer record; or see by hand that only one copy runs, and delete the record.", imp.Namespace, imp.Record.Name(), target.Namespace, target.Name)
}
