package goback

import (
	"context"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/guard"
	"github.com/vmferry/vmferry/activities/preflight"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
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

// reopen takes over the record of an import whose workflow has ended.
func reopen(ctx context.Context, run *execution.Run, in activities.ReopenInput) (activities.Reopened, error) {
	rec, err := run.Records().Get(ctx, in.Record)
	if err != nil {
		return activities.Reopened{}, err
	}
	if rec == nil {
		return activities.Reopened{}, api.Errorf(api.CodeImportNotFound, "This VM has no record, so vmferry has never changed it.")
	}
	imp := run.On(rec)
	switch {
	case rec.HeldBy(run.Holder) && !in.AfterReset:
	case rec.Holder == nil && (!in.Rollback || rec.Outcome == api.PhaseRolledBack):
	case in.AfterReset && !rec.HeldBy(run.Holder):
		err = run.RefuseHeld(ctx, rec)
	default:
		err = (&takeover{Import: imp, in: in}).run(ctx)
	}
	if err != nil {
		return activities.Reopened{}, err
	}
	rec = imp.Record
	result := activities.Reopened{Status: rec.Status(), Input: rec.Input, Closed: rec.Holder == nil, Committed: rec.Committed(), GoingBack: rec.GoingBack, App: rec.App}
	if result.Closed {
		result.Now, err = confirmEnded(ctx, imp, in)
	}
	return result, err
}

// confirmEnded says what is there now. It refuses to repeat an outcome that is no longer so, or that is not the one asked for.
func confirmEnded(ctx context.Context, imp *execution.Import, in activities.ReopenInput) (now string, err error) {
	rec := imp.Record
	if rec.Outcome == api.PhaseSucceeded {
		if _, err := guard.StillImported(ctx, imp); err != nil {
			return "", err
		}
	}
	sight, err := guard.Look(ctx, imp)
	if err != nil {
		return "", err
	}
	now, id := sight.Describe(rec), text.Shell(rec.ID)
	switch running := sight.Find(func(u cozystack.User) bool { return u.Runs && u.OnCopy() }); {
	case in.Keep == api.SideSource && rec.Active == api.SideTarget:
		return "", api.Errorf(api.CodeRefused, "Import %s had already ended %s. %s Go back to the source with `vmferry rollback %s`.", id, rec.Outcome, now, id)
	case in.Keep == api.SideTarget && rec.Active == api.SideSource:
		return "", api.Errorf(api.CodeRefused, "Import %s had already ended %s, and vmferry no longer looks after its copies. %s Set their power by hand.", id, rec.Outcome, now)
	case in.Rollback && running != nil:
		return "", api.Errorf(api.CodeCopyRunning, "Import %s had already been rolled back, but someone has started a copy since. %s Halt %s yourself before the source runs.", id, now, running)
	}
	return now, nil
}
