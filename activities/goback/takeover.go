package goback

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/apps"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/guard"
	"github.com/vmferry/vmferry/activities/retire"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/recovery"
	"github.com/vmferry/vmferry/internal/view/text"
)

// takeover is a Rollback or a Recover taking a record whose workflow has ended.
type takeover struct {
	*execution.Import
	in activities.ReopenInput

	// app is empty for a VM on its own.
	app     *record.App
	sight   guard.Sight
	past    recovery.Past
	verdict recovery.Verdict
}

// run changes nothing unless the record, the workflow's history and the two copies agree on what is to be done, or a person has chosen.
func (t *takeover) run(ctx context.Context) error {
	for _, part := range []func(context.Context) error{t.awaitOthers, t.look, t.judge, t.leaveApp, t.take} {
		if err := part(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t *takeover) awaitOthers(ctx context.Context) error {
	if err := retire.Await(ctx, t.Import); err != nil {
		return err
	}
	abandoned, err := t.Abandoned(ctx, t.Record.Holder)
	if err == nil && t.Record.Holder != nil && !abandoned && !t.in.AfterReset {
		return api.Errorf(api.CodeImportInProgress, "Workflow %s is still open. Run `vmferry cancel %[1]s` before its commit, or `vmferry rollback %[1]s` after it.", text.Shell(t.Record.Holder.WorkflowID))
	}
	return err
}

func (t *takeover) look(ctx context.Context) (err error) {
	t.app = &record.App{}
	if t.Record.App != nil {
		if t.app, err = t.Records().App(ctx, t.Record.App.Record); err != nil {
			return err
		}
	}
	if t.past, err = readPast(ctx, t.Run, t.Record.Holder); err != nil {
		return err
	}
	if t.in.Keep == "" {
		// Without vCenter the import is still taken over, and waits for it. Each step looks again.
		t.sight.Source, _ = guard.Glance(ctx, t.Import)
		t.sight.Use, err = guard.LookAtTarget(ctx, t.Import)
		return err
	}
	t.sight, err = guard.Look(ctx, t.Import)
	return err
}

func (t *takeover) facts() recovery.Facts {
	rec, sight := t.Record, t.sight
	f := recovery.Facts{
		Committed: rec.Committed() || t.app.Committed(), GoingBack: rec.GoingBack, Active: rec.Active, Past: t.past,
		SourceLive: sight.Source.Live(), SourceGone: sight.Source.Gone && sight.Source.NewID == "", GuestRan: sight.GuestRan() != "", Stranger: sight.Stranger(rec) != nil,
	}
	if target := sight.Target(); target != nil {
		f.TargetExists, f.TargetRuns, f.StartRequested, f.StartRevoked = true, target.Runs, target.StartRequested, target.StartRevoked
	}
	return f
}

func (t *takeover) judge(ctx context.Context) error {
	keep, id := t.in.Keep, text.Shell(t.Record.ID)
	if t.in.Rollback {
		keep = api.SideSource
	}
	var obstacle recovery.Obstacle
	t.verdict, obstacle = recovery.Decide(t.facts(), keep)
	switch {
	case t.in.Rollback && !t.verdict.Committed && t.Record.Holder != nil:
		return api.Errorf(api.CodeRefused, "Import %s was terminated before its commit. Undo it with `vmferry recover %s`.", id, id)
	case t.in.Rollback && !t.verdict.Committed:
		return api.Errorf(api.CodeRefused, "Import %s ended %s before its commit, so there is nothing to roll back.", id, t.Record.Outcome)
	case keep == api.SideSource && t.verdict.Committed:
		if err := t.mayRollBack(ctx); err != nil {
			return err
		}
	}
	return t.explain(obstacle)
}

// mayRollBack refuses a rollback that has no source to go back to, or that would split an app.
func (t *takeover) mayRollBack(ctx context.Context) error {
	switch rec := t.Record; {
	case rec.GoingBack:
		return nil
	case rec.App == nil || rec.Retirement.Doomed():
		return t.ConfirmSource(ctx)
	case !t.app.Committed():
		// The app's record is gone or out of date, and with it the list of the others.
		return api.Errorf(api.CodeRecordLost, "The record of the import's app, %s/%s, was deleted or is out of date. Restore the latest.", t.Namespace, rec.App.Record)
	case t.app.Rollback == nil:
		return api.Errorf(api.CodeRefused, "%s moved as part of app %q, which goes back as one. Use %s.", rec.VM.Name, t.app.Name, apps.RollbackCommand(t.app.WaveID, t.app.Name))
	}
	return nil
}

func (t *takeover) explain(obstacle recovery.Obstacle) error {
	command := "`vmferry recover " + text.Shell(t.Record.ID) + " --keep "
	keepTarget, keepSource := "keep the target with "+command+"target`", "go back to the source with "+command+"source`, which halts the target and keeps any disk on which a guest has run"
	code, advice := api.CodeRefused, ""
	switch {
	case obstacle == "":
		return nil
	case obstacle == recovery.StrangerRuns:
		refusal := guard.CopyRunning(*t.sight.Stranger(t.Record))
		if !t.in.Rollback && t.facts().TargetRuns {
			refusal.Message += " Or " + keepTarget + "."
		}
		return refusal
	case obstacle.NeedsChoice():
		code, advice = api.CodeChoiceNeeded, "Either "+keepTarget+", or "+keepSource+"."
	case obstacle == recovery.NoSource:
		code, advice = api.CodeSourceGone, "You can "+keepTarget+"."
	case obstacle == recovery.SourceRuns:
		advice = "Shut the source down first, or " + keepSource + "."
	default:
		advice = "Make a VMInstance of the import's VMDisks if they are there, or leave out --keep."
	}
	if t.sight.Source == (guard.Source{}) {
		return api.Errorf(code, "%s. vCenter does not answer. %s", obstacle, advice)
	}
	return api.Errorf(code, "%s. %s %s", obstacle, t.sight.Describe(t.Record), advice)
}

// splitsApp is true if a person keeps the target of one member, and the rest of its app does not stay with theirs.
func (t *takeover) splitsApp() bool {
	return t.in.Keep == api.SideTarget && t.Record.App != nil && (!t.app.Committed() || t.app.Rollback != nil)
}

func (t *takeover) leaveApp(ctx context.Context) error {
	if !t.splitsApp() {
		return nil
	}
	return apps.Leave(ctx, t.Import)
}

// take writes the verdict, unless the record has changed hands since it was judged.
func (t *takeover) take(ctx context.Context) error {
	commit, err := guard.LateCommit(ctx, t.Import, t.sight.Use, cmp.Or(t.past.CommittedAt, t.app.CommittedAt, time.Now()))
	if err != nil {
		return err
	}
	judged := t.Record
	next, err := t.Records().Swap(ctx, judged.Name(), func(rec *record.Record) (*record.Record, error) {
		if rec != nil && rec.HeldBy(t.Holder) && !t.in.AfterReset {
			return rec, nil
		}
		if rec == nil || rec.Key != judged.Key || rec.Stage != judged.Stage || rec.Outcome != judged.Outcome || !reflect.DeepEqual(rec.Holder, judged.Holder) {
			return nil, api.Errorf(api.CodeImportInProgress, "The VM's record changed just now. Look at its status, and try again.")
		}
		if err := retire.Outrank(ctx, t.Import, rec); err != nil {
			return nil, err
		}
		t.update(rec, commit)
		return rec, nil
	})
	if err == nil {
		t.Record = next
	}
	return err
}

// whyKeep adds what the history tells to what the disks themselves do: those of the first release have no mark of their VMInstance.
func (t *takeover) whyKeep() string {
	switch {
	case t.verdict.Outcome != "":
		return "the workflow had ended without deleting it"
	case t.sight.Ours() == nil && (t.past.MadeInstance || !t.past.Known):
		return "its VMInstance is gone, and with it the proof that no guest ran on the copied disks"
	}
	return ""
}

func (t *takeover) update(rec *record.Record, commit func(*record.Record)) {
	v, missedShutdown := t.verdict, !t.past.ShutdownAt.IsZero() && !rec.CuttingOver() && t.sight.Source.IsOff()
	if t.past.Closed || missedShutdown || !rec.Committed() && !t.past.CommittedAt.IsZero() {
		rec.NoteOutdated()
	}
	if missedShutdown || t.in.Keep == api.SideSource {
		rec.AssumeShutdown(cmp.Or(t.past.ShutdownAt, time.Now()))
	}
	if !v.Committed && t.sight.Disks > 0 {
		rec.Kept = cmp.Or(rec.Kept, t.whyKeep())
	}
	if v.Committed && !rec.Committed() {
		commit(rec)
	}
	rec.Holder, rec.Outcome = &t.Holder, ""
	switch {
	case v.Outcome != "":
		rec.End(v.Outcome, nil)
	case t.in.Keep == api.SideTarget:
		rec.GoingBack, rec.Active = false, api.SideTarget
		rec.AssumeShutdown(time.Now())
		rec.Log("target kept by choice", t.in.Who)
	case v.Committed && v.GoingBack && (!rec.GoingBack || t.in.Rollback):
		rec.GoingBack = true
		rec.Log(record.RollbackRequested, t.in.Who)
	default:
		rec.Log("recovery requested", t.in.Who)
	}
	if t.splitsApp() {
		rec.App = nil
	}
}
