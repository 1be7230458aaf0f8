package cli

import (
	"cmp"
	"context"
	"fmt"
	"os/user"
	"time"

	"github.com/spf13/cobra"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/present"
	"github.com/vmferry/vmferry/starter"
)

// verb is the flags of a command that decides something about an import or a wave.
type verb struct {
	api.Decision
	yes, detach bool
	source      string
}

func (a *app) verb(v *verb, use, short string, run func(ctx context.Context, c *starter.Client, id string) error) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: completeID,
		RunE: func(cmd *cobra.Command, args []string) error {
			if me, err := user.Current(); err == nil && !cmd.Flags().Changed("by") {
				v.By = me.Username
			}
			// An unset shell variable must not widen a decision to the whole wave.
			if cmd.Flags().Changed("app") && v.App == "" || cmd.Flags().Changed("vm") && v.VM == "" {
				return usagef("--app or --vm is empty: name one, or leave it out to mean the whole wave")
			}
			if _, failure := v.Approval(time.Now()); failure != nil {
				return failure
			}
			return withStarter(cmd.Context(), func(c *starter.Client) error { return run(cmd.Context(), c, args[0]) })
		},
	}
	cmd.Flags().StringVar(&v.By, "by", "", "who decides, for the record (default: your user name)")
	cmd.Flags().StringVar(&v.Ticket, "ticket", "", "change ticket, for the record")
	cmd.Flags().StringVar(&v.Reason, "reason", "", "why, for the record")
	cmd.Flags().BoolVarP(&v.yes, "yes", "y", false, "do not ask for confirmation")
	a.outputFlag(cmd)
	return cmd
}

// controlCommands are those that watch and steer.
func (a *app) controlCommands() []*cobra.Command {
	return append(a.decisionCommands(), a.statusCommand(), a.waveCommand(), a.reportCommand(), a.gcCommand(), a.retireCommand())
}

func (a *app) decisionCommands() []*cobra.Command {
	v := &verb{}
	// decide asks, sends the decision to the open import, and follows it to outcome if there is one.
	decide := func(name, question string, outcome api.Phase) func(context.Context, *starter.Client, string) error {
		return func(ctx context.Context, c *starter.Client, id string) error {
			run, err := c.Find(ctx, id)
			if err != nil {
				return a.refuse(api.ImportStatus{ID: id}, err)
			}
			if run.Wave {
				return a.decideWave(ctx, c, run, v, name, question)
			}
			if v.App+v.VM != "" || name == api.SignalPause || name == api.SignalResume || name == api.SignalDefer {
				return usagef("%s is an import, and only a wave takes pause, resume, defer, --app and --vm", id)
			}
			before, err := c.Status(ctx, run)
			switch {
			case err != nil:
				return err
			case outcome != "" && before.Phase == outcome:
				return a.printStatus(before)
			case !v.yes && question != "" && !before.Phase.Ended():
				if err := a.confirm(ctx, fmt.Sprintf(question, present.Source(before.Source))); err != nil {
					return err
				}
			}
			after, err := c.Decide(ctx, run, name, v.Decision)
			switch {
			case err != nil:
				return a.refuse(before, err)
			case outcome == "" || v.detach:
				return a.printStatus(after)
			}
			return a.follow(ctx, c, run, endsAs(outcome, api.PhaseFailed))
		}
	}
	approve := a.verb(v, "approve ID", "Approve the cutover: the source will be shut down",
		decide(api.SignalCutover, "Allow %s to be shut down?", ""))
	approve.Flags().StringVar(&v.At, "at", "", "not before this `time`, with an offset or zone: \"2027-03-06 22:00 Europe/Berlin\"")
	approve.Flags().StringVar(&v.Expires, "expires", "", "not after this `time`, or this long after --at or now")
	withdraw := a.verb(v, "withdraw ID", "Take back an approval", decide(api.SignalWithdraw, "", ""))
	cancel := a.verb(v, "cancel ID", "Undo an import or a wave before its commit, and restore the sources",
		decide(api.SignalCancel, "Discard the copy of %s and restore it?", api.PhaseCanceled))
	accept := a.verb(v, "accept ID", "Keep a target that has not passed verification",
		decide(api.SignalAccept, "Keep the unverified target of %s?", api.PhaseSucceeded))
	rollback := a.verb(v, "rollback ID", "Go back to the source after the commit", func(ctx context.Context, c *starter.Client, id string) error {
		a.say("Writes made since the cutover stay on the target's disks, which are kept. The source will not have them.")
		if !v.yes && !isTerminal(a.in) {
			return usagef("a rollback halts the target: confirm it with --yes")
		}
		if v.App != "" {
			return a.rollBackApp(ctx, c, id, v)
		}
		if run, err := c.Find(ctx, id); err == nil && run.Wave && v.source == "" {
			return a.rollBackWave(ctx, c, run, v)
		} else if v.VM != "" {
			return cmp.Or(err, usagef("%s is an import, and only a wave takes --vm", id))
		}
		return a.reopen(ctx, c, v, id, c.Rollback, "Halt the target of %s and go back to the source?", endsAs(api.PhaseRolledBack))
	})
	recovery := a.verb(v, "recover ID", "Finish or undo an import whose workflow was terminated", func(ctx context.Context, c *starter.Client, id string) error {
		return a.reopen(ctx, c, v, id, c.Recover, "Finish %s if it had committed, and undo it if not?",
			// Undoing is a success of the recovery, though a failure of the import.
			func(s api.ImportStatus) bool { return s.Error == nil || s.Active != "" })
	})
	pause := a.verb(v, "pause WAVE", "Stop a wave's admissions; cutovers that have begun go on", decide(api.SignalPause, "", ""))
	resume := a.verb(v, "resume WAVE", "End a pause or a deferral, and renew a spent failure budget", decide(api.SignalResume, "", ""))
	postpone := a.verb(v, "defer WAVE", "Put cutovers off until the window after the open or next one", decide(api.SignalDefer, "", ""))
	postpone.Flags().StringVar(&v.At, "at", "", "until this `time` instead, with an offset or zone")
	for _, cmd := range []*cobra.Command{approve, withdraw, cancel, accept, rollback, pause, resume, postpone} {
		cmd.Flags().StringVar(&v.App, "app", "", "only this app of a wave")
		cmd.Flags().StringVar(&v.VM, "vm", "", "only this VM of a wave")
	}
	for _, cmd := range []*cobra.Command{cancel, accept, rollback, recovery} {
		cmd.Flags().BoolVar(&v.detach, "detach", false, "do not wait for the end")
	}
	for _, cmd := range []*cobra.Command{rollback, recovery} {
		cmd.Flags().StringVar(&v.source, "source", "", "read ID as a VM of this source")
	}
	return []*cobra.Command{approve, withdraw, cancel, accept, rollback, recovery, pause, resume, postpone}
}

// reopen runs a rollback or a recovery.
func (a *app) reopen(ctx context.Context, c *starter.Client, v *verb, id string,
	start func(context.Context, api.ImportRef) (starter.Run, error), question string, done goal,
) error {
	ref := api.ImportRef{ID: id, By: v.By, Ticket: v.Ticket, Reason: v.Reason}
	if v.source != "" {
		ref.ID, ref.Source, ref.VM = "", v.source, id
	}
	if !v.yes {
		if err := a.confirm(ctx, fmt.Sprintf(question, id)); err != nil {
			return err
		}
	}
	run, err := start(ctx, ref)
	if err != nil {
		return a.refuse(api.ImportStatus{ID: id}, err)
	}
	if v.detach {
		return a.followPreflight(ctx, c, run, done)
	}
	return a.follow(ctx, c, run, done)
}
