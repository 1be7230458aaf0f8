package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/present"
	"github.com/vmferry/vmferry/starter"
)

// concerned returns the imports that a decision is about. With wholeApps, a VM brings its app.
func concerned(s api.WaveStatus, d api.Decision, wholeApps bool) []api.ImportStatus {
	named := func(i api.ImportStatus) bool {
		return d.App == "" && d.VM == "" || d.App != "" && i.App == d.App || d.VM != "" && i.Source.Is(d.VM) || d.VM != "" && i.ID == d.VM
	}
	apps := map[string]bool{}
	for _, entry := range s.Imports {
		apps[entry.App] = apps[entry.App] || wholeApps && entry.App != "" && named(entry)
	}
	return slices.DeleteFunc(slices.Clone(s.Imports), func(i api.ImportStatus) bool { return !named(i) && !apps[i.App] })
}

func subject(s api.WaveStatus, d api.Decision, wholeApps bool) string {
	switch imports := concerned(s, d, wholeApps); {
	case len(imports) == 1:
		return present.Source(imports[0].Source)
	case len(imports) > 0 && d.App+d.VM != "" && imports[0].App != "":
		return fmt.Sprintf("the %d VMs of app %s", len(imports), imports[0].App)
	case d.App+d.VM != "":
		return d.App + d.VM
	}
	return fmt.Sprintf("the %d VMs of wave %s", len(s.Imports), s.ID)
}

// decideWave asks, sends a decision to a wave, and follows a cancel to its end.
func (a *app) decideWave(ctx context.Context, c *starter.Client, run starter.Run, v *verb, name, question string) error {
	before, known, err := statusBefore(ctx, c, run, name, c.WaveStatus)
	about := asTyped(run, v.Decision)
	if known {
		about = subject(before, v.Decision, name == api.SignalCancel)
	}
	switch {
	case err != nil:
		return err
	case name == api.SignalCancel && before.Phase == api.PhaseCanceled:
		return a.printWave(before)
	case !v.yes && question != "" && !before.Phase.Ended():
		if err := a.confirm(ctx, fmt.Sprintf(question, about)); err != nil {
			return err
		}
	}
	after, err := c.DecideWave(ctx, run, name, v.Decision)
	switch {
	case errors.Is(err, starter.ErrQueued):
		if v.App+v.VM != "" {
			a.say("Nothing has checked the name %q. If the wave has no such app or VM, all of it pauses.", v.App+v.VM)
		}
		return a.printQueued(run, name)
	case err != nil:
		if !known {
			before, _ = c.WaveStatus(ctx, run) // the refusal is the error to report
		}
		return errors.Join(err, a.printWaveRefusal(before, err))
	case name != api.SignalCancel || v.detach:
		return a.printWave(after)
	case v.App+v.VM == "":
		return a.followWave(ctx, c, run, nil, api.PhaseCanceled)
	}
	late := false
	err = a.followWave(ctx, c, run, func(s api.WaveStatus) bool {
		imports := concerned(s, v.Decision, true)
		late = slices.ContainsFunc(imports, func(i api.ImportStatus) bool { return i.Active == api.SideTarget && !i.AlreadyImported })
		return late || !slices.ContainsFunc(imports, func(i api.ImportStatus) bool { return !i.Phase.Ended() })
	})
	if err == nil && late {
		return api.Errorf(api.CodeRefused, "It is too late: that had committed. Use rollback to go back.")
	}
	return err
}
