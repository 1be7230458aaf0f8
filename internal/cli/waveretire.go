package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/present"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/starter"
)

const parallelRetirements = 8

// waveToRetire returns the imports of the wave or app that id names. It has none if id is to be read as one import.
func waveToRetire(ctx context.Context, c *starter.Client, id string, v *verb) (api.WaveImports, error) {
	if v.App == "" {
		if run, err := c.Find(ctx, id); v.source != "" || err == nil && !run.Wave {
			return api.WaveImports{}, nil
		}
	}
	found, err := c.FindWaveImports(ctx, api.WaveRef{Wave: id, App: v.App})
	if err != nil && v.App == "" && withCode(err).Code == api.CodeImportNotFound {
		return found, nil // it may be an import that Temporal has forgotten
	}
	return found, err
}

// retireWave retires each source whose import has moved it. It destroys none unless all may be destroyed,
// because an app that has lost one source can no longer go back.
func (a *app) retireWave(ctx context.Context, c *starter.Client, id string, found api.WaveImports, v *verb, in api.RetireInput) error {
	result := retiredWaveDocument{Wave: id, App: v.App, Retired: []api.Retired{}}
	var due []api.ImportStatus
	for _, s := range found.Imports {
		if s.Phase.Ended() && s.Active != api.SideTarget {
			result.Skipped = append(result.Skipped, s)
		} else {
			due = append(due, s)
		}
	}
	switch {
	case found.Unreadable > 0 && in.Destroy:
		return api.Errorf(api.CodeRecordUnreadable, "%s cannot be read, and may belong to the wave, so nothing was destroyed. `vmferry report` names them.", text.Count(found.Unreadable, "record"))
	case found.Unreadable > 0:
		a.say("Warning: %s cannot be read, so a VM may be missing. `vmferry report` names them.", text.Count(found.Unreadable, "record"))
	}
	if due == nil {
		return api.Errorf(api.CodeRefused, "None of those VMs has moved, so there is no source to retire.")
	}
	if err := a.confirmWaveRetirement(ctx, id, due, v, in); err != nil {
		return err
	}
	var outcome error
	if in.Destroy && !in.DryRun {
		trial := in
		trial.DryRun = true
		if _, result.Refused = retireEach(ctx, c, due, trial); result.Refused != nil {
			outcome = fmt.Errorf("nothing was destroyed, because %d of %s may not be. See to those, or retire the others by app or one at a time", len(result.Refused), text.Count(len(due), "source"))
		}
	}
	if outcome == nil {
		if result.Retired, result.Refused = retireEach(ctx, c, due, in); result.Refused != nil {
			were := map[bool]string{false: "could not be retired", true: "would be refused"}[in.DryRun]
			outcome = fmt.Errorf("%d of %s %s. See to those, and run this again", len(result.Refused), text.Count(len(due), "source"), were)
		}
	}
	if ctx.Err() != nil {
		a.say("Stopped: the retirements that had begun go on. `vmferry report %s` shows how they end.", text.Shell(id))
		return errReported
	}
	return errors.Join(a.printRetiredWave(result), outcome)
}

func (a *app) confirmWaveRetirement(ctx context.Context, id string, due []api.ImportStatus, v *verb, in api.RetireInput) (err error) {
	about, name, prompt := "wave "+id, id, "the wave's id"
	if v.App != "" {
		about, name, prompt = "app "+v.App, v.App, "the app's name"
	}
	about = text.Count(len(due), "source") + " of " + about
	if isTerminal(a.in) {
		for _, s := range due {
			a.say("  %s", present.Source(s.Source))
		}
	}
	switch {
	case in.DryRun || !in.Destroy && v.yes:
		return nil
	case !in.Destroy:
		return a.confirm(ctx, fmt.Sprintf("Rename the %s and disconnect their network adapters?", about))
	case in.ConfirmName == "":
		in.ConfirmName, err = a.askName(ctx, "--destroy", fmt.Sprintf("This deletes the %s and their disks. There is no rollback after it.", about), prompt)
	}
	if err == nil && in.ConfirmName != name {
		return api.Errorf(api.CodeRefused, "%q is not %s, so nothing was destroyed.", in.ConfirmName, prompt)
	}
	return err
}

// retireEach lets no refusal stop another retirement.
func retireEach(ctx context.Context, c *starter.Client, imports []api.ImportStatus, in api.RetireInput) (retired []api.Retired, refused []api.ImportStatus) {
	results, errs := make([]api.Retired, len(imports)), make([]error, len(imports))
	var group errgroup.Group
	group.SetLimit(parallelRetirements)
	for i, s := range imports {
		group.Go(func() error {
			own := in
			if own.ID = s.ID; own.Destroy {
				own.ConfirmName = s.Source.Name
			}
			results[i], errs[i] = c.Retire(ctx, own)
			return nil
		})
	}
	_ = group.Wait() // each has an error of its own
	retired = []api.Retired{}
	for i, s := range imports {
		if errs[i] == nil {
			retired = append(retired, results[i])
		} else {
			s.Error = withCode(errs[i])
			refused = append(refused, s)
		}
	}
	return retired, refused
}

func (a *app) printRetiredWave(r retiredWaveDocument) error {
	if a.json() {
		return a.printJSON(r)
	}
	rows := [][]string{{"ID", "VM", "APP", "RESULT"}}
	add := func(s api.ImportStatus, result string) {
		rows = append(rows, []string{s.ID, s.Source.Name, cmp.Or(s.App, "-"), result})
	}
	for _, s := range r.Retired {
		add(s.ImportStatus, s.Message)
	}
	for _, s := range r.Skipped {
		add(s, "Left alone: its import ended "+string(s.Phase)+", so the source is the active copy.")
	}
	for _, s := range r.Refused {
		add(s, s.Error.Error())
	}
	if slices.ContainsFunc(r.Retired, func(s api.Retired) bool { return s.Unverified }) {
		a.say("Warning: some targets are not verified: no check has shown that they work. `vmferry report %s` names them.", text.Shell(r.Wave))
	}
	return a.printTable(rows)
}
