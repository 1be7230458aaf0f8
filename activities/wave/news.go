package wave

import (
	"context"
	"reflect"
	"slices"

	"go.temporal.io/sdk/activity"
	"golang.org/x/sync/errgroup"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/timing"
	"github.com/vmferry/vmferry/internal/statusquery"
)

// follower remembers what a worker has been told by waves and their imports, so that it asks only those that have moved on.
type follower struct{ statuses statusquery.Memory }

// waitForNews asks a wave's working imports how they stand, until one has changed or none works.
// Asking the wave itself which those are keeps the list out of its history.
func (f *follower) waitForNews(ctx context.Context, run *execution.Run, in activities.NewsInput) (news activities.News, err error) {
	for news.Entries == nil {
		if err := timing.Pause(ctx, in.Every); err != nil {
			return news, err
		}
		var wave api.WaveStatus
		if err := f.query(ctx, run.Holder.WorkflowID, &wave); err != nil {
			return news, err
		}
		working := slices.DeleteFunc(wave.Imports, func(s api.ImportStatus) bool { return !s.Admitted })
		if len(working) == 0 {
			break
		}
		found := make([]activities.NewsEntry, len(working))
		var group errgroup.Group
		group.SetLimit(parallelChecks)
		for i, entry := range working {
			group.Go(func() error {
				// One that does not answer has not started yet, or will be asked again.
				var own api.ImportStatus
				if f.query(ctx, entry.ID, &own) == nil && own.Wave == wave.ID && !own.Phase.Ended() && !reflect.DeepEqual(entry, entry.Following(own)) {
					found[i] = activities.NewsEntry{Was: entry.Phase, Now: api.ImportStatus{ID: entry.ID}.Following(own)}
				}
				return nil
			})
		}
		_ = group.Wait()
		news.Entries = append(news.Entries, slices.DeleteFunc(found, func(e activities.NewsEntry) bool { return e.Was == "" })...)
	}
	if _, uuid, err := run.Login(ctx, in.Source); err == nil {
		if ledger, err := run.Records().Ledger(ctx, uuid); err == nil {
			news.Pace = &activities.Pace{PerHost: run.Source.MaxDisksPerHost, PerDatastore: run.Source.MaxDisksPerDatastore, DiskRate: ledger.Samples.Rate()}
		}
	}
	return news, nil
}

func (f *follower) query(ctx context.Context, id string, into any) error {
	temporal := f.statuses.Client(activity.GetClient(ctx))
	if _, err := temporal.DescribeWorkflow(ctx, id, ""); err != nil {
		return err
	}
	answer, err := temporal.QueryWorkflow(ctx, id, "", api.QueryStatus)
	if err != nil {
		return err
	}
	return answer.Get(into)
}
