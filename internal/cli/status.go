package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/present"
	"github.com/vmferry/vmferry/starter"
)

const (
	defaultListLimit = 100
	listedWaves      = 20
	parallelQueries  = 16
)

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	var limit int
	cmd := &cobra.Command{
		Use: "status [ID]", Short: "Show one import or wave, or list them", Args: cobra.MaximumNArgs(1), ValidArgsFunction: completeID,
		RunE: func(cmd *cobra.Command, args []string) error {
			if watch && len(args) == 0 {
				return usagef("--watch needs the id of an import or a wave")
			}
			if limit < 1 {
				return usagef("--limit must be at least 1")
			}
			ctx := cmd.Context()
			return withStarter(ctx, func(c *starter.Client) error {
				if len(args) == 0 {
					return a.list(ctx, c, limit)
				}
				run, err := c.Find(ctx, args[0])
				if err != nil {
					return a.refuse(api.ImportStatus{ID: args[0]}, err)
				}
				if run.Wave {
					defer a.warnOfSchedule(ctx, c, args[0])
					return a.showWave(ctx, c, run, watch)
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
	a.outputFlag(cmd)
	return cmd
}

func (a *app) showWave(ctx context.Context, c *starter.Client, run starter.Run, watch bool) error {
	if watch {
		return a.followWave(ctx, c, run, nil, api.PhaseSucceeded)
	}
	status, err := c.WaveStatus(ctx, run)
	if err != nil {
		return err
	}
	return a.printWave(status)
}

// statuses reads several at once.
func statuses[T any](ctx context.Context, ids []string, read func(context.Context, string) (T, error)) ([]T, error) {
	all := make([]T, len(ids))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelQueries)
	for i, id := range ids {
		group.Go(func() (err error) {
			all[i], err = read(ctx, id)
			return err
		})
	}
	return all, group.Wait()
}

func (a *app) list(ctx context.Context, c *starter.Client, limit int) error {
	ids, err := c.ListImports(ctx, limit+1)
	if err != nil {
		return err
	}
	if len(ids) > limit {
		ids = ids[:limit]
		a.say("Showing %d imports. Raise --limit for more.", limit)
	}
	imports, err := statuses(ctx, ids, func(ctx context.Context, id string) (api.ImportStatus, error) {
		run, err := c.Find(ctx, id)
		if err != nil {
			return api.ImportStatus{}, err
		}
		return c.Status(ctx, run)
	})
	if err != nil {
		return err
	}
	if ids, err = c.ListWaves(ctx, min(limit, listedWaves)); err != nil {
		return err
	}
	// Find would take a wave that was started by hand for the latest of a schedule of its name.
	waves, err := statuses(ctx, ids, func(ctx context.Context, id string) (api.WaveStatus, error) {
		return c.WaveStatus(ctx, starter.Run{WorkflowID: id, Wave: true})
	})
	if err != nil {
		return err
	}
	schedules, err := c.ListSchedules(ctx)
	if err != nil {
		return err
	}
	schedules = slices.DeleteFunc(schedules, func(s starter.Schedule) bool { return len(s.Next) == 0 })
	if a.json() {
		return a.printJSON(listDocument{imports, waves, schedules})
	}
	return a.printList(imports, waves, schedules)
}

func (a *app) printList(imports []api.ImportStatus, waves []api.WaveStatus, schedules []starter.Schedule) error {
	if len(schedules) > 0 {
		if err := a.printTable(append(scheduleRows(schedules...), nil)); err != nil {
			return err
		}
	}
	if len(waves) > 0 {
		rows := [][]string{{"WAVE", "PHASE", "TOTALS"}}
		for _, s := range waves {
			rows = append(rows, []string{s.ID, string(s.Phase), present.Totals(s.Totals)})
		}
		if err := a.printTable(append(rows, nil)); err != nil {
			return err
		}
	}
	rows := [][]string{{"ID", "VM", "TARGET", "PHASE", "COPIED", "DETAIL"}}
	for _, s := range imports {
		copied, detail := "-", s.WaitingFor
		if s.Progress != nil {
			copied = fmt.Sprintf("%d%%", s.Progress.Percent)
		}
		if unrecovered(s) {
			detail = "Terminated, and THE SOURCE MAY BE OFF: " + nextCommand(s)
		} else if s.Error != nil {
			detail = string(s.Error.Code)
		}
		rows = append(rows, []string{s.ID, s.Source.Name, s.Target.Namespace + "/" + s.Target.Name, string(s.Phase), copied, detail})
	}
	return a.printTable(rows)
}
