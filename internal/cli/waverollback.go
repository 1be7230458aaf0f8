package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/present"
	"github.com/vmferry/vmferry/starter"
)

// rollBackWave starts each rollback itself, and not through the wave, so that it hears a refusal and the wave need not be open.
func (a *app) rollBackWave(ctx context.Context, c *starter.Client, run starter.Run, v *verb) error {
	before, err := c.WaveStatus(ctx, run)
	if errors.Is(err, starter.ErrNoWorker) {
		return a.queueWaveRollback(ctx, c, run, v)
	}
	if err != nil {
		return err
	}
	if before.Error != nil && before.Error.Code == api.CodeTerminated {
		return api.Errorf(api.CodeRefused, "The wave was terminated, and left no list of its VMs. Roll back each app with --app, and each other VM by its import's id.")
	}
	if named := concerned(before, v.Decision, false); v.VM != "" && len(named) != 1 {
		return api.Errorf(api.CodeVMAmbiguous, "The wave has %d VMs named %q. Name one by the id in its status.", len(named), v.VM)
	} else if v.VM != "" && named[0].App != "" {
		return api.Errorf(api.CodeRefused, "%s belongs to app %q, which goes back as one. Use --app.", v.VM, named[0].App)
	}
	if !v.yes {
		if err := a.confirm(ctx, fmt.Sprintf("Halt the targets of %s and go back to the sources?", subject(before, v.Decision, true))); err != nil {
			return err
		}
	}
	if v.VM == "" && !before.Phase.Ended() {
		if before, err = a.cancelRest(ctx, c, run, v); err != nil {
			return err
		}
	}
	runs, refusals := startRollbacks(ctx, c, before, v)
	earlier := slices.DeleteFunc(slices.Clone(before.Imports), func(i api.ImportStatus) bool { return !i.AlreadyImported || i.Active != api.SideTarget })
	if v.VM == "" && len(earlier) > 0 {
		refusals = errors.Join(refusals, fmt.Errorf("what was imported before this wave began was not rolled back (%s, such as %s): name it with --app or --vm",
			present.Count(len(earlier), "VM", "VMs"), earlier[0].Source.Name))
	}
	for _, followUp := range runs {
		if !v.detach {
			refusals = errors.Join(refusals, a.awaitRollback(ctx, c, followUp))
		}
	}
	after, err := c.WaveStatus(ctx, run)
	if err != nil {
		return errors.Join(refusals, err)
	}
	return errors.Join(refusals, a.printWave(after))
}

// cancelRest leaves every import of the wave either undone or committed.
func (a *app) cancelRest(ctx context.Context, c *starter.Client, run starter.Run, v *verb) (status api.WaveStatus, err error) {
	if _, err := c.DecideWave(ctx, run, api.SignalCancel, v.Decision); err != nil {
		return status, err
	}
	a.say("Canceling the imports that have not committed.")
	watching, stop := context.WithCancel(ctx)
	defer stop()
	status, err = c.WatchWave(watching, run, func(s api.WaveStatus) {
		if !slices.ContainsFunc(s.Imports, func(i api.ImportStatus) bool { return i.Admitted && i.Active != api.SideTarget && i.Error == nil }) {
			stop()
		}
	})
	if watching.Err() != nil {
		err = ctx.Err()
	}
	return status, err
}

// startRollbacks leaves alone what an earlier wave imported, unless it is named.
func startRollbacks(ctx context.Context, c *starter.Client, wave api.WaveStatus, v *verb) (runs []starter.Run, refusals error) {
	apps := map[string]bool{}
	for _, entry := range concerned(wave, v.Decision, false) {
		// One that was terminated may have committed, and its refusal says what to do if not.
		committed := entry.Active == api.SideTarget || unrecovered(entry)
		if v.VM == "" && (!committed || entry.AlreadyImported || apps[entry.App]) {
			continue
		}
		var run starter.Run
		var err error
		if entry.App != "" {
			apps[entry.App] = true
			run, err = c.RollbackApp(ctx, v.appRef(wave.ID, entry.App))
		} else {
			run, err = c.Rollback(ctx, v.importRef(cmp.Or(entry.ID, entry.Source.Name)))
		}
		if err != nil {
			refusals = errors.Join(refusals, fmt.Errorf("%s: %w", cmp.Or(entry.App, entry.Source.Name), err))
		} else {
			runs = append(runs, run)
		}
	}
	return runs, refusals
}

func (a *app) awaitRollback(ctx context.Context, c *starter.Client, run starter.Run) (err error) {
	var ended api.ImportStatus
	if run.Wave {
		var app api.WaveStatus
		app, err = c.WatchWave(ctx, run, func(api.WaveStatus) {})
		ended.Phase, ended.Error = app.Phase, app.Error
	} else {
		ended, err = c.Watch(ctx, run, func(api.ImportStatus) {})
	}
	if err == nil && ended.Phase != api.PhaseRolledBack {
		return fmt.Errorf("%s: %w", run.WorkflowID, cmp.Or(ended.Error, api.Errorf(api.CodeRefused, "It ended %s.", ended.Phase)))
	}
	if err == nil {
		a.say("%s: %s", run.WorkflowID, ended.Phase)
	}
	return err
}

// rollBackApp works from the app's record, so it needs no wave that Temporal still knows.
func (a *app) rollBackApp(ctx context.Context, c *starter.Client, wave string, v *verb) error {
	if !v.yes {
		if err := a.confirm(ctx, fmt.Sprintf("Halt the targets of app %s and go back to its sources?", v.App)); err != nil {
			return err
		}
	}
	run, err := c.RollbackApp(ctx, v.appRef(wave, v.App))
	if err != nil {
		return errors.Join(err, a.printWaveRefusal(api.WaveStatus{ID: wave}, err))
	}
	return a.followWave(ctx, c, run, func(s api.WaveStatus) bool { return v.detach && s.Phase != api.PhasePreflight }, api.PhaseRolledBack)
}
