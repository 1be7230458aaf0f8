package hooks

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/apps"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/hook"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/k8sclient"
)

// passed is a member of an app's last tier that has been verified, and waits for the app's own hooks.
const passed record.Mark = "pass its checks"

func jobs(imp *execution.Import) hook.Store {
	return hook.Store{Kube: imp.Kube, Namespace: imp.Namespace}
}

// Check refuses a hook that would not be there when it is needed.
func Check(ctx context.Context, imp *execution.Import) error {
	names := imp.Record.Input.Hooks.All()
	if imp.Record.App != nil {
		names = append(names, imp.Record.App.Hooks.All()...)
	}
	for _, name := range names {
		if err := jobs(imp).Check(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// runPoint runs the hooks of one point in turn, and stops at the first that fails. Its result is
// a failure that is not the hooks' own, which a retry policy must not hide.
func runPoint(ctx context.Context, imp *execution.Import, in activities.HooksInput) (*api.Error, error) {
	if in.Point != api.HookAfterRollback && imp.Record.GoingBack {
		return execution.ErrGoingBack, nil
	}
	// A hook that has failed may be tried for hours, in which someone may start the source.
	if in.Point == api.HookAfterStart {
		if _, power, err := imp.Power(ctx); err == nil && power == machine.PoweredOn {
			return execution.ErrSourceOn, nil
		}
	}
	return nil, runHooks(ctx, imp, in)
}

func runHooks(ctx context.Context, imp *execution.Import, in activities.HooksInput) error {
	run, names := hook.Run{Point: in.Point, Owner: imp.Record.Key, Try: in.Try}, imp.Record.Input.Hooks.At(in.Point)
	if in.OfApp {
		run.Owner, run.Try, names = imp.Record.App.Record, 0, imp.Record.App.Hooks.At(in.Point)
	}
	if due, err := hooksDue(ctx, imp, in, run.Owner); !due {
		return err
	}
	if in.OfApp {
		if live, err := appIsLive(ctx, imp, in.Point); !live {
			return err
		}
	}
	told, err := variables(ctx, imp, in)
	if err != nil {
		return err
	}
	for _, run.Hook = range names {
		if err := runHook(ctx, imp, run, told); err != nil {
			return err
		}
	}
	return nil
}

// appIsLive is false for an app whose sources were all off, and after the start for one whose targets all stay halted.
func appIsLive(ctx context.Context, imp *execution.Import, point api.HookPoint) (bool, error) {
	live := func(rec *record.Record) bool {
		return rec.WasRunning && (point != api.HookAfterStart || rec.StartsTarget())
	}
	if live(imp.Record) {
		return true, nil
	}
	app, err := imp.Records().App(ctx, imp.Record.App.Record)
	if err != nil {
		return false, err
	}
	records, err := apps.MemberRecords(ctx, imp.Run, app)
	return slices.ContainsFunc(records, live), err
}

// hooksDue waits for what must come before a point, and reports whether this import is then to run its hooks.
func hooksDue(ctx context.Context, imp *execution.Import, in activities.HooksInput, owner string) (due bool, err error) {
	switch {
	case in.Point == api.HookAfterRollback:
		// A hook that was cut short must not go on beside the one that undoes it.
		err = imp.Wait(ctx, execution.Deadline{Limit: imp.Timing.Cleanup, Code: api.CodeHookFailed, Advice: "The afterRollback hooks were not run."},
			func() (string, error) { return jobs(imp).Stop(ctx, owner) })
		return err == nil && (in.OfApp || needsUndoing(imp.Record)), err
	case in.Point == api.HookBeforeShutdown && !in.OfApp:
		// A guest that was stopped by hand has nothing for a hook to drain.
		return imp.Record.VM.Power != machine.PoweredOff, nil
	case in.Point == api.HookAfterStart && in.OfApp:
		return awaitLastTier(ctx, imp)
	}
	return true, nil
}

// needsUndoing reports whether there is anything for an afterRollback hook to undo.
func needsUndoing(rec *record.Record) bool {
	return rec.Shutdown != nil && rec.WasRunning || rec.ShutdownHookRan
}

// awaitLastTier lets the last tier run the app's afterStart hooks, when all of it is verified. The
// earlier tiers wait for that tier in any case, so a failure there holds or rolls back the whole app.
func awaitLastTier(ctx context.Context, imp *execution.Import) (last bool, err error) {
	app, err := apps.Change(ctx, imp, func(_ *record.App, member *record.Member) { member.Reach(passed) })
	if err != nil || slices.ContainsFunc(app.Members, func(m *record.Member) bool { return m.Tier > imp.Record.App.Tier }) {
		return false, err
	}
	err = apps.Wait(ctx, imp, execution.Deadline{}, func(app *record.App) (string, error) {
		return apps.Pending(app, passed, nil), apps.Follow(ctx, imp, app)
	})
	return err == nil, err
}

func runHook(ctx context.Context, imp *execution.Import, run hook.Run, told []hook.Variable) error {
	// Noted first: going back reads from this that there may be something to undo.
	if err := noteHook(ctx, imp, run, "started"); err != nil {
		return err
	}
	if err := jobs(imp).Start(ctx, run, told); err != nil {
		return err
	}
	var problem string
	if err := imp.Wait(ctx, execution.Deadline{Watches: []k8sclient.Watch{jobs(imp).Watch(run)}}, func() (pending string, err error) {
		var ended bool
		if ended, problem, err = jobs(imp).Outcome(ctx, run, imp.Timing.Step); !ended {
			pending = "hook " + run.Hook
		}
		return pending, err
	}); err != nil {
		return err
	}
	if problem == "" {
		return noteHook(ctx, imp, run, "succeeded")
	}
	if err := noteHook(ctx, imp, run, "failed"); err != nil {
		return err
	}
	advice := ""
	if run.Point == api.HookAfterStart {
		advice = " Deleting that Job runs the hook again."
	}
	return api.Errorf(api.CodeHookFailed, "Hook %q (%s) failed: %s. See `kubectl -n %s logs job/%s`.%s", run.Hook, run.Point, problem, imp.Namespace, run.Job(), advice)
}

// noteHook adds nothing when a retry finds what is noted already.
func noteHook(ctx context.Context, imp *execution.Import, run hook.Run, did string) error {
	return imp.Update(ctx, func(rec *record.Record) {
		rec.ShutdownHookRan = rec.ShutdownHookRan || run.Point == api.HookBeforeShutdown
		rec.LogOnce(time.Now(), fmt.Sprintf("%s hook %s %s", run.Point, run.Hook, did), "Job "+run.Job())
	})
}
