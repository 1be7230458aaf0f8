package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/starter"
)

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	var limit int
	var filter listFilter
	cmd := &cobra.Command{
		Use: "status [ID]", Short: "Show one import, wave or rehearsal, or list them", Args: cobra.MaximumNArgs(1), ValidArgsFunction: completeID,
		Example: `  vmferry status wave-01 --watch
  vmferry status --wave wave-01 --phase Failed,NeedsAttention
  vmferry status -n tenant-shop`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if watch && len(args) == 0 {
				return usagef("--watch needs the id of an import or a wave")
			}
			if limit < 1 {
				return usagef("--limit must be at least 1")
			}
			if err := filter.check(cmd); err != nil {
				return err
			}
			if watch && filter.narrows() || filter.wave != "" && len(args) > 0 {
				return usagef("--watch takes no filter, and --wave no ID")
			}
			ctx := cmd.Context()
			return withStarter(ctx, func(c *starter.Client) error {
				if len(args) == 0 && filter.narrows() {
					return a.listMatching(ctx, c, limit, &filter)
				}
				if len(args) == 0 {
					return a.list(ctx, c, limit)
				}
				run, err := c.Find(ctx, args[0])
				if err != nil && !watch && awaitsFirstFiring(ctx, c, args[0]) && !a.json() {
					s, _ := c.Schedule(ctx, args[0]) // it has just been read, and err is what to report
					return errors.Join(a.printSchedule(s), err)
				}
				if err != nil {
					return a.refuse(api.ImportStatus{ID: args[0]}, err)
				}
				if filter.narrows() && !run.Wave {
					return usagef("%s is no wave, and --phase and --namespace narrow only a wave or the list", args[0])
				}
				if run.Rehearsal {
					return a.showRehearsal(ctx, c, run, watch)
				}
				if run.Wave {
					defer a.warnOfSchedule(ctx, c, args[0])
					defer a.tellOfRetries(ctx, c, args[0], run)
					return a.showWave(ctx, c, run, watch, &filter)
				}
				if watch {
					return a.follow(ctx, c, run, endsAs(api.PhaseSucceeded))
				}
				status, err := c.Status(ctx, run)
				if err != nil {
					return err
				}
				return a.printStatus(status)
			})
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "follow it to its end, and exit with 1 unless it succeeds")
	cmd.Flags().IntVar(&limit, "limit", defaultListLimit, "how many imports to list")
	filter.add(cmd)
	a.outputFlag(cmd)
	return cmd
}

func (a *app) showWave(ctx context.Context, c *starter.Client, run starter.Run, watch bool, filter *listFilter) error {
	if watch {
		return a.followWave(ctx, c, run, nil, api.PhaseSucceeded)
	}
	status, err := c.WaveStatus(ctx, run)
	if err != nil {
		return err
	}
	status.Imports = filter.apply(status.Imports)
	return a.printWave(status)
}
