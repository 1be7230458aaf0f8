package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/present"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/starter"
)

func (a *app) retireCommand() *cobra.Command {
	var v verb
	var in api.RetireInput
	var checks []string
	cmd := a.verb(&v, "retire ID", "Quarantine or destroy the source of a successful import, or those of a wave or an app", func(ctx context.Context, c *starter.Client, id string) (err error) {
		in.ImportRef = v.importRef(id)
		for _, check := range checks {
			in.Checks = append(in.Checks, api.Check(check))
		}
		if failure := flagProblems(in); failure != nil {
			return a.refuse(api.ImportStatus{ID: id}, failure)
		}
		wave, err := waveToRetire(ctx, c, id, &v)
		switch {
		case err != nil:
			return a.refuse(api.ImportStatus{ID: id}, err)
		case wave.Imports != nil:
			return a.retireWave(ctx, c, id, wave, &v, in)
		case in.DryRun:
		case in.Destroy && in.ConfirmName == "":
			in.ConfirmName, err = a.askName(ctx, "--destroy", fmt.Sprintf("This deletes the source of %s and its disks. There is no rollback after it.", id), "the name that the VM was imported under")
		case !in.Destroy && !v.yes:
			err = a.confirm(ctx, fmt.Sprintf("Rename the source of %s and disconnect its network adapters?", id))
		}
		if err != nil {
			return err
		}
		retired, err := c.Retire(ctx, in)
		if err != nil && ctx.Err() != nil {
			a.say("Detached: the retirement goes on. `vmferry report %s` shows how it ends.", text.Shell(id))
			return errReported
		} else if err != nil {
			return a.refuse(api.ImportStatus{ID: id}, err)
		}
		return a.printRetired(retired, in.DryRun)
	})
	cmd.Long = `Keep the source of a successful import from being started by mistake: it is renamed,
gets a notice in its notes, and has its network adapters disconnected. A rollback
undoes that.

--destroy deletes the source and its disks, after which there is no rollback. It
needs a target that runs and passes the import's checks, a source that has been in
quarantine for the holding period, and the VM's name. Both are safe to repeat.

An import that had no check needs a --check before its source is destroyed. Checks
that pass are recorded, and replace the import's.

ID may also be a wave, for all the VMs that it has moved, or with --app for one app's.
--destroy then needs the wave's id or the app's name, and destroys none unless all may go.`
	cmd.Example = `  vmferry retire import-prod-vm-42 --ticket CHG-1042
  vmferry retire wave-01 --app crm
  vmferry retire web-01 --source prod --destroy
  vmferry retire import-prod-vm-42 --destroy --hold 72h --confirm-name web-01
  vmferry retire import-prod-vm-42 --destroy --check tcp:22`
	flags := cmd.Flags()
	v.sourceFlag(cmd)
	flags.StringVar(&v.App, "app", "", "read ID as a wave, and retire this app of it")
	cmd.MarkFlagsMutuallyExclusive("app", "source")
	flags.BoolVar(&in.DryRun, "dry-run", false, "only find out whether it would be refused")
	flags.BoolVar(&in.Destroy, "destroy", false, "delete the source and its disks")
	flags.StringArrayVar(&checks, "check", nil, "what the target must pass now: boot, agent, tcp:PORT, http:PORT/PATH or https:PORT/PATH; repeatable")
	flags.BoolVar(&in.DiscardChanges, "discard-changes", false, "destroy a source even though it has been powered on since the cutover")
	flags.StringVar(&in.ConfirmName, "confirm-name", "", "the `name` that the VM was imported under, or the wave's or the app's, instead of typing it; --yes does not replace it")
	flags.StringVar((*string)(&in.Hold), "hold", "", fmt.Sprintf("the `duration` of quarantine that --destroy needs; 0s for none (default %s)", text.Minutes(api.DefaultHold)))
	return cmd
}

// flagProblems finds mistakes before any question is asked. The name may be typed later.
func flagProblems(in api.RetireInput) *api.Error {
	if in.Destroy && in.ConfirmName == "" {
		in.ConfirmName = "to be typed"
	}
	return in.Validate()
}

func (a *app) printRetired(r api.Retired, dryRun bool) error {
	if a.json() {
		return a.printJSON(r)
	}
	rows := [][]string{{"Import:", r.ID}, {"Result:", r.Message}, {"Source:", present.Source(r.Source)}, {"Target:", present.Target(r.Target)}}
	if dryRun {
		return a.printTable(rows)
	}
	if at := r.Retirement.DestroyedAt; !at.IsZero() {
		return a.printTable(append(rows, []string{"Destroyed:", api.FormatTime(at.Local())}))
	}
	at, destroy := r.Retirement.QuarantinedAt.Local(), " --destroy"
	if r.Unverified {
		rows, destroy = append(rows, []string{"Warning:", "The target is not verified: no check has shown that it works."}), " --destroy --check boot"
	}
	return a.printTable(append(rows, []string{"Quarantined:", api.FormatTime(at)},
		[]string{"Next:", "vmferry retire " + text.Shell(r.ID) + destroy + ", from " + api.FormatTime(at.Add(api.DefaultHold))}))
}
