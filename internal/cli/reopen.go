package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/starter"
)

func (a *app) rollbackCommand() *cobra.Command {
	var v verb
	cmd := a.verb(&v, "rollback ID", "Go back to the source after the commit", func(ctx context.Context, c *starter.Client, id string) error {
		a.say("Writes made since the cutover stay on the target's disks, which are kept. The source will not have them.")
		if !v.yes && !isTerminal(a.in) {
			return usagef("a rollback halts the target: confirm it with --yes")
		}
		if v.App != "" {
			return a.rollBackApp(ctx, c, id, &v)
		}
		switch run, err := c.Find(ctx, id); {
		case err == nil && run.Wave && v.source == "":
			return a.rollBackWithRetries(ctx, c, id, run, &v)
		case v.VM != "":
			return cmp.Or(err, usagef("%s is an import, and only a wave takes --vm", id))
		case err == nil && !run.Wave:
			if s, err := c.Status(ctx, run); err == nil && s.App != "" && !s.Phase.Ended() {
				a.say("%s belongs to app %s, and ALL OF THAT APP goes back with it.", s.Source.Name, s.App)
			}
		}
		return a.reopen(ctx, c, &v, id, c.Rollback, "Halt the target of %s and go back to the source?", endsAs(api.PhaseRolledBack))
	})
	v.scopeFlags(cmd)
	v.detachFlag(cmd)
	v.sourceFlag(cmd)
	return cmd
}

func (a *app) recoverCommand() *cobra.Command {
	var v verb
	var keep string
	cmd := a.verb(&v, "recover ID", "Finish or undo an import whose workflow was terminated", func(ctx context.Context, c *starter.Client, id string) error {
		question := map[api.Side]string{
			"":             "Finish %s if it had committed, and undo it if not?",
			api.SideSource: "Halt the target of %s, and go back to the source?",
			api.SideTarget: "Keep the target of %s, and leave the source off?",
		}[api.Side(keep)]
		if question == "" {
			return usagef("--keep is %q: use source or target", keep)
		}
		start := func(ctx context.Context, ref api.ImportRef) (starter.Run, error) {
			return c.RecoverWith(ctx, api.RecoverInput{ImportRef: ref, Keep: api.Side(keep)})
		}
		return a.reopen(ctx, c, &v, id, start, question,
			// Undoing is a success of the recovery, though a failure of the import.
			func(s api.ImportStatus) bool { return s.Error == nil || s.Active != "" })
	})
	cmd.Flags().StringVar(&keep, "keep", "", "the `copy` that counts, source or target, where the record and the two copies disagree")
	v.detachFlag(cmd)
	v.sourceFlag(cmd)
	return cmd
}

// reopen runs a rollback or a recovery.
func (a *app) reopen(ctx context.Context, c *starter.Client, v *verb, id string,
	start func(context.Context, api.ImportRef) (starter.Run, error), question string, done goal,
) error {
	if !v.yes {
		if err := a.confirm(ctx, fmt.Sprintf(question, id)); err != nil {
			return err
		}
	}
	run, err := start(ctx, v.importRef(id))
	if errors.Is(err, starter.ErrQueued) {
		return a.reportQueuedRollback(run)
	}
	if err != nil {
		return a.refuse(api.ImportStatus{ID: id}, err)
	}
	if v.detach {
		return a.followPreflight(ctx, c, run, done)
	}
	return a.follow(ctx, c, run, done)
}
