package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/starter"
)

func (a *app) retryCommand() *cobra.Command {
	var v verb
	var in api.RetryInput
	cmd := a.verb(&v, "retry ID", "Import a VM or an app again that was rolled back", func(ctx context.Context, c *starter.Client, id string) (err error) {
		in.ImportRef, in.App = v.importRef(id), v.App
		about, prompt := id, "the name that the VM was imported under"
		if v.App != "" {
			about, prompt = "app "+v.App, "the app's name"
		}
		switch {
		case in.DeleteDisks && in.ConfirmName == "":
			in.ConfirmName, err = a.askName(ctx, "--delete-disks", fmt.Sprintf("This deletes the old target's disks of %s, with all that was written after the cutover.", about), prompt)
		case !in.DeleteDisks && !v.yes && !isTerminal(a.in):
			err = usagef("a retry deletes the halted VMInstance that a rollback left, and keeps its disks: confirm it with --yes")
		case !in.DeleteDisks && !v.yes:
			err = a.confirm(ctx, fmt.Sprintf("Delete the halted VMInstances of %s, with any state of their TPMs, keep their disks, and import again?", about))
		}
		if err != nil {
			return err
		}
		retry, run, err := c.Retry(ctx, in)
		if err != nil {
			return a.refuse(api.ImportStatus{ID: id}, err)
		}
		for _, old := range retry.Kept {
			a.say("Kept in %s: VMDisks %s. Delete them once you need none of their data.", old.Namespace, strings.Join(old.Disks, ", "))
		}
		if run.Wave && awaitListing(ctx, c, run) != nil {
			a.say("Temporal does not list the retry yet. Until it does, only its own id reaches it.")
		}
		a.say("Started %s.", run.WorkflowID)
		if in.Cutover == api.CutoverApproval {
			a.say("No source stops until you run `vmferry approve %s`.", text.Shell(run.WorkflowID))
		}
		switch {
		case run.Wave:
			return a.followWave(ctx, c, run, func(s api.WaveStatus) bool { return v.detach && s.Phase != api.PhasePreflight }, api.PhaseSucceeded)
		case v.detach:
			return a.followPreflight(ctx, c, run, endsAs(api.PhaseSucceeded))
		}
		return a.follow(ctx, c, run, endsAs(api.PhaseSucceeded))
	})
	cmd.Long = `Import a VM or an app again that is back on its source, with the settings that it had.

The halted VMInstance that a rollback left is deleted, because it holds the VM's name and
MAC addresses. Any state of its TPM goes with it. Its disks are kept, unless you give --delete-disks.

The retry has no windows, and waits for a new approval unless --cutover says otherwise.`
	cmd.Example = `  vmferry retry import-prod-vm-42
  vmferry retry wave-01 --app crm --cutover "2027-03-13 22:00 Europe/Berlin"
  vmferry retry web-01 --source prod --delete-disks --confirm-name web-01`
	flags := cmd.Flags()
	v.sourceFlag(cmd)
	v.detachFlag(cmd)
	flags.StringVar(&v.App, "app", "", "read ID as a wave, and retry this app of it")
	flags.StringVar(&in.Cutover, "cutover", api.CutoverApproval, "when to shut the source down: approval, auto, or a time with an offset or zone")
	flags.BoolVar(&in.DeleteDisks, "delete-disks", false, "also delete the old target's disks, with all that was written to them")
	flags.StringVar(&in.ConfirmName, "confirm-name", "", "the VM's or the app's `name`, instead of typing it; --yes does not replace it")
	choices(cmd, "cutover", api.CutoverApproval, api.CutoverAuto)
	return cmd
}
