package activities

import (
	"context"
	"reflect"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	"golang.org/x/sync/errgroup"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/timing"
)

// NewsInput is the argument of WaitForNews.
type NewsInput struct {
	// Every is how long to wait before each look.
	Every  time.Duration `json:"every"`
	Source string        `json:"source"`
}

// News is the imports of a wave whose entries in its status are out of date.
type News struct {
	Entries []NewsEntry `json:"entries,omitempty"`
	// Pace is nil if it could not be read.
	Pace *Pace `json:"pace,omitempty"`
}

// Pace is a source's limits, and the measured rate of its copies in bytes a second.
type Pace struct {
	PerHost      int     `json:"perHost,omitempty"`
	PerDatastore int     `json:"perDatastore,omitempty"`
	DiskRate     float64 `json:"diskRate,omitempty"`
}

// NewsEntry is an import's status, and the phase that the wave had for it when that was read.
type NewsEntry struct {
	Was api.Phase        `json:"was"`
	Now api.ImportStatus `json:"now"`
}

// WaitForNews asks a wave's working imports how they stand, until one has changed or none works.
// Asking the wave itself which those are keeps the list out of its history.
func (a *Activities) WaitForNews(ctx context.Context, in NewsInput) (News, error) {
	return execute(ctx, a, Ref{}, func(j *job) (news News, err error) {
		for news.Entries == nil {
			if err := timing.Pause(ctx, in.Every); err != nil {
				return news, err
			}
			var wave api.WaveStatus
			if err := query(ctx, j.holder.WorkflowID, &wave); err != nil {
				return news, err
			}
			working := slices.DeleteFunc(wave.Imports, func(s api.ImportStatus) bool { return !s.Admitted })
			if len(working) == 0 {
				break
			}
			found := make([]NewsEntry, len(working))
			var group errgroup.Group
			group.SetLimit(parallelChecks)
			for i, entry := range working {
				group.Go(func() error {
					// One that does not answer has not started yet, or will be asked again.
					var own api.ImportStatus
					if query(ctx, entry.ID, &own) == nil && own.Wave == wave.ID && !own.Phase.Ended() && !reflect.DeepEqual(entry, entry.Following(own)) {
						found[i] = NewsEntry{entry.Phase, api.ImportStatus{ID: entry.ID}.Following(own)}
					}
					return nil
				})
			}
			_ = group.Wait()
			news.Entries = append(news.Entries, slices.DeleteFunc(found, func(e NewsEntry) bool { return e.Was == "" })...)
		}
		if _, uuid, err := j.login(ctx, in.Source); err == nil {
			if ledger, err := a.records().Ledger(ctx, uuid); err == nil {
				news.Pace = &Pace{j.source.MaxDisksPerHost, j.source.MaxDisksPerDatastore, ledger.Samples.Rate()}
			}
		}
		return news, nil
	})
}

func query(ctx context.Context, id string, into any) error {
	answer, err := activity.GetClient(ctx).QueryWorkflow(ctx, id, "", api.QueryStatus)
	if err != nil {
		return err
	}
	return answer.Get(into)
}
