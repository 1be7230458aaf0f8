package apps

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/k8sclient"
)

// Change changes the app's record, where this import is member.
func Change(ctx context.Context, imp *execution.Import, change func(app *record.App, member *record.Member)) (*record.App, error) {
	return imp.Records().SwapApp(ctx, imp.Record.App.Record, func(app *record.App) error {
		change(app, app.Member(imp.Record))
		return nil
	})
}

// Wait is execution.Run.Wait, woken by the app's record.
func Wait(ctx context.Context, imp *execution.Import, d execution.Deadline, check func(*record.App) (string, error)) error {
	d.Watches = []k8sclient.Watch{imp.Records().WatchApp(imp.Record.App.Record)}
	return imp.Wait(ctx, d, func() (string, error) {
		app, err := imp.Records().App(ctx, imp.Record.App.Record)
		if err != nil {
			return "", err
		}
		return check(app)
	})
}

// Follow ends a forward step once the app has turned, and bars this import's later ones.
func Follow(ctx context.Context, imp *execution.Import, app *record.App) error {
	if app.Rollback != nil && imp.Record.Committed() {
		if err := imp.Update(ctx, func(rec *record.Record) { rec.BeginRollback(*app.Rollback) }); err != nil {
			return err
		}
	}
	if app.Abort != nil || app.Rollback != nil {
		return execution.ErrGoingBack
	}
	return nil
}

// TakeDown notes that a source of the app is to be stopped. It returns false if none has been, and it is too late for the first.
func TakeDown(ctx context.Context, imp *execution.Import, firstBy time.Time) (bool, error) {
	app, err := Change(ctx, imp, func(app *record.App, _ *record.Member) {
		app.Down = app.Down || app.Abort == nil && (firstBy.IsZero() || time.Now().Before(firstBy))
	})
	if err == nil {
		err = Follow(ctx, imp, app)
	}
	return err == nil && app.Down, err
}

// Pending names the members, of the tiers that from chooses, that have not reached a mark. It returns "" if there are none.
func Pending(app *record.App, mark record.Mark, from func(int) bool) string {
	const most = 3
	lacking := app.Lacking(mark, from)
	switch {
	case mark == "" || len(lacking) == 0:
		return ""
	case len(lacking) > most:
		return fmt.Sprintf("%s and %d more to %s", strings.Join(lacking[:most], ", "), len(lacking)-most, mark)
	}
	return strings.Join(lacking, ", ") + " to " + string(mark)
}

// Abort takes an app back, unless it has committed.
func Abort(ctx context.Context, run *execution.Run, in activities.AbortInput) (*record.App, error) {
	return run.Records().SwapApp(ctx, in.Record, func(app *record.App) error {
		if app.Abort == nil && !app.Committed() {
			app.Abort = &in.Abort
		}
		return nil
	})
}

// Leave takes a member that stays on its target out of its app, so that the others go back without it. The caller then drops its membership.
func Leave(ctx context.Context, imp *execution.Import) error {
	_, err := imp.Records().SwapApp(ctx, imp.Record.App.Record, func(app *record.App) error {
		if app.Abort == nil && !app.Committed() {
			app.Abort = &record.Abort{VM: imp.Record.VM.Name, Code: api.CodeTerminated}
		}
		app.Members = slices.DeleteFunc(app.Members, func(m *record.Member) bool { return m.Key == imp.Record.Key })
		return nil
	})
	return err
}

// MemberRecords leaves out a member whose VM a later import has taken.
func MemberRecords(ctx context.Context, run *execution.Run, app *record.App) (records []*record.Record, err error) {
	for _, member := range app.Members {
		rec, err := run.Records().Get(ctx, member.Record)
		switch {
		case err != nil:
			return nil, err
		case rec == nil:
			return nil, api.Errorf(api.CodeRecordLost, "Record %s/%s of %s was deleted, so its app cannot go back whole. Restore it.", run.Namespace, member.Record, member.VM)
		case rec.Key == member.Key:
			records = append(records, rec)
		}
	}
	return records, nil
}
