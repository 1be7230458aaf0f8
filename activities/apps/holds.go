package apps

import (
	"context"
	"errors"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/holds"
)

// errRoundHeldBack is retried until the wave has taken the round's permits back, which it does on every hold.
var errRoundHeldBack = errors.New("someone has held the app's cutover back")

// refuseHeldRound keeps a member from saying that it is ready, since a hold costs an app its copies once its cutover has begun.
func refuseHeldRound(ctx context.Context, imp *execution.Import, round int) error {
	app, err := imp.Records().App(ctx, imp.Record.App.Record)
	if err != nil || app.Begun {
		return err
	}
	var ready []string
	for _, member := range app.Members {
		if member.Ready == round && member.Key != imp.Record.Key {
			ready = append(ready, member.ID)
		}
	}
	// Only the last to be ready begins the cutover, so only it needs to ask the others.
	if len(ready) < imp.Record.App.Size-1 {
		ready = nil
	}
	held, err := holds.Any(ctx, imp, ready...)
	if held {
		return errRoundHeldBack
	}
	return err
}

// HeldBack reports whether someone has held the import's shutdown back. An app is held back by a hold on any
// member, and only until the first of its sources is asked to stop.
func HeldBack(ctx context.Context, imp *execution.Import) (bool, error) {
	if imp.Record.App == nil {
		return holds.Any(ctx, imp)
	}
	app, err := imp.Records().App(ctx, imp.Record.App.Record)
	if err != nil || app.Down {
		return false, err
	}
	if err := Follow(ctx, imp, app); err != nil {
		return false, err
	}
	var others []string
	for _, member := range app.Members {
		if member.Key != imp.Record.Key {
			others = append(others, member.ID)
		}
	}
	return holds.Any(ctx, imp, others...)
}
