package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/starter"
)

const (
	defaultListLimit = 100
	parallelQueries  = 16
)

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	var limit int
	cmd := &cobra.Command{
		Use: "status [ID]", Short: "Show one import, or list them", Args: cobra.MaximumNArgs(1), ValidArgsFunction: completeID,
		RunE: func(cmd *cobra.Command, args []string) error {
			if watch && len(args) == 0 {
				return usagef("--watch needs the id of an import")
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
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "follow the import to its end, and exit with 1 unless it succeeds")
	cmd.Flags().IntVar(&limit, "limit", defaultListLimit, "how many imports to list")
	a.outputFlag(cmd)
	return cmd
}

func (a *app) list(ctx context.Context, c *starter.Client, limit int) error {
	ids, err := c.List(ctx, limit+1)
	if err != nil {
		return err
	}
	if len(ids) > limit {
		ids = ids[:limit]
		a.say("Showing %d imports. Raise --limit for more.", limit)
	}
	statuses := make([]api.ImportStatus, len(ids))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelQueries)
	for i, id := range ids {
		group.Go(func() error {
			run, err := c.Find(ctx, id)
			if err == nil {
				statuses[i], err = c.Status(ctx, run)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if a.json() {
		return a.printJSON(struct {
			Imports []api.ImportStatus `json:"imports"`
		}{statuses})
	}
	rows := [][]string{{"ID", "VM", "TARGET", "PHASE", "COPIED", "DETAIL"}}
	for _, s := range statuses {
		copied, detail := "-", s.WaitingFor
		if s.Progress != nil {
			copied = fmt.Sprintf("%d%%", s.Progress.Percent)
		}
		if s.Error != nil {
			detail = string(s.Error.Code)
		}
		rows = append(rows, []string{s.ID, s.Source.Name, s.Target.Namespace + "/" + s.Target.Name, string(s.Phase), copied, detail})
	}
	return a.printTable(rows)
}
