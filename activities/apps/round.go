package apps

import (
	"context"
	"slices"
	"time"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/internal/record"
)

// beginApp says that this member is ready, and waits until all are. Its write that finds all
// ready, and each within its consent, begins the cutover. No source is stopped before that.
func beginApp(ctx context.Context, imp *execution.Import, in activities.RoundInput) error {
	if err := refuseHeldRound(ctx, imp, in.Round); err != nil {
		return err
	}
	if _, err := Change(ctx, imp, func(app *record.App, member *record.Member) {
		if in.Round > member.Left {
			member.Ready, member.Until = in.Round, in.Until
		}
		app.Begun = app.Begun || app.Abort == nil && len(app.Members) == imp.Record.App.Size && !slices.ContainsFunc(app.Members, func(m *record.Member) bool {
			return m.Ready != in.Round || !m.Until.IsZero() && !time.Now().Before(m.Until)
		})
	}); err != nil {
		return err
	}
	return Wait(ctx, imp, execution.Deadline{}, func(app *record.App) (string, error) {
		if err := Follow(ctx, imp, app); err != nil || app.Begun {
			return "", err
		}
		return "the other VMs of its app to be ready", nil
	})
}

// leaveRound takes back BeginApp. It returns true if that is too late: the cutover has begun, and binds this member.
func leaveRound(ctx context.Context, imp *execution.Import, in activities.RoundInput) (bool, error) {
	app, err := Change(ctx, imp, func(app *record.App, member *record.Member) {
		if !app.Begun && member.Ready <= in.Round {
			member.Ready, member.Left = 0, max(member.Left, in.Round)
		}
	})
	return err == nil && app.Begun, err
}
