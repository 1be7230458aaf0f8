package activities

import (
	"context"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/view/text"
)

// FindRecord returns the name of the record of an import that has ended.
func (a *Activities) FindRecord(ctx context.Context, in api.ImportRef) (string, error) {
	return execute(ctx, a, Ref{}, func(j *job) (string, error) {
		if in.ID == "" {
			resolved, err := j.resolve(ctx, api.VMRef{Source: in.Source, VM: in.VM})
			return resolved.Record, err
		}
		found, err := a.records().WithID(ctx, in.ID)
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
	})
}

// ReopenInput is the argument of Reopen.
type ReopenInput struct {
	Ref
	// Rollback is true to take back a committed import, and false to recover a terminated one.
	Rollback bool         `json:"rollback,omitempty"`
	Who      api.Decision `json:"who"`
}

// Reopened is an import as its record has it.
type Reopened struct {
	Status api.ImportStatus `json:"status"`
	Input  api.ImportInput  `json:"input"`
	// Closed is true when nothing is left to do. The record was then not taken.
	Closed    bool        `json:"closed,omitempty"`
	Committed bool        `json:"committed,omitempty"`
	GoingBack bool        `json:"goingBack,omitempty"`
	App       *Membership `json:"app,omitempty"`
}

// Reopen takes over the record of an import whose workflow has ended. For a
// rollback it first makes sure that there is a source to go back to.
func (a *Activities) Reopen(ctx context.Context, in ReopenInput) (Reopened, error) {
	return execute(ctx, a, in.Ref, func(j *job) (result Reopened, err error) {
		if j.rec, err = a.records().Get(ctx, in.Record); err != nil {
			return result, err
		}
		if j.rec == nil {
			return result, api.Errorf(api.CodeImportNotFound, "This VM has no record, so vmferry has never changed it.")
		}
		closed := j.rec.Holder == nil && (!in.Rollback || j.rec.Outcome == api.PhaseRolledBack)
		if !closed && !j.rec.HeldBy(j.holder) {
			if err := j.takeOver(ctx, in); err != nil {
				return result, err
			}
		}
		result = Reopened{Status: j.rec.Status(), Input: j.rec.Input, Closed: closed, Committed: j.rec.Committed(), GoingBack: j.rec.GoingBack, App: j.rec.App}
		return result, nil
	})
}

// mayRollBack refuses a rollback that has no source to go back to, or that would split an app.
// It reports whether the import's app has committed, which a terminated import may not have noted.
func (j *job) mayRollBack(ctx context.Context, rollback bool) (appCommitted bool, err error) {
	switch {
	case !rollback || j.rec.GoingBack || j.rec.App == nil && !j.rec.Committed():
		return false, nil
	case j.rec.App == nil || j.rec.Retirement.Doomed():
		return false, j.confirmSource(ctx)
	}
	app, err := j.records().App(ctx, j.rec.App.Record)
	switch {
	case err != nil:
		return false, err
	case j.rec.Committed() && !app.Committed():
		// The app's record is gone, and with it the list of the others.
		return false, api.Errorf(api.CodeRecordLost, "The record of the import's app, %s/%s, was deleted. Restore it.", j.Namespace, j.rec.App.Record)
	case app.Committed() && app.Rollback == nil:
		return false, api.Errorf(api.CodeRefused, "%s moved as part of app %q, which goes back as one. Use %s.", j.rec.VM.Name, app.Name, rollbackCommand(app.WaveID, app.Name))
	}
	return app.Committed(), nil
}

func (j *job) takeOver(ctx context.Context, in ReopenInput) error {
	if err := j.awaitRetirement(ctx); err != nil {
		return err
	}
	appCommitted, err := j.mayRollBack(ctx, in.Rollback)
	if err != nil {
		return err
	}
	key := j.rec.Key
	next, err := j.records().Swap(ctx, in.Record, func(rec *record.Record) (*record.Record, error) {
		if rec == nil || rec.Key != key {
			return nil, api.Errorf(api.CodeImportInProgress, "The VM's record changed just now. Look at its status, and try again.")
		}
		if rec.HeldBy(j.holder) {
			return rec, nil
		}
		if err := j.outrankRetirement(ctx, rec); err != nil {
			return nil, err
		}
		if appCommitted {
			commit(rec)
		}
		id := text.Shell(rec.ID)
		abandoned, err := j.abandoned(ctx, rec.Holder)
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
		rec.Holder, rec.Outcome = &j.holder, ""
		return rec, nil
	})
	if err == nil {
		j.rec = next
	}
	return err
}
