package wave

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
	"github.com/vmferry/vmferry/workflows/step"
)

// news keeps the entries of the working imports fresh, for the Web UI and the query, within a budget of events.
type news struct {
	asked *step.Future[activities.News]
	// every is the time between requests. It doubles each time that allowance more have been made, so that no wave, however slow, overspends.
	every            time.Duration
	times, allowance int
}

// eventsPerVM and eventsPerNews are the most that each costs, and historyBudget is what a wave aims to stay under.
const (
	eventsPerVM   = 18
	eventsPerNews = 6
	historyBudget = 11_000
)

func (n *news) arrived() bool { return n.asked != nil && n.asked.IsReady() }

// pace spreads the requests over the time that the wave is expected to work.
func (n *news) pace(v *wave) {
	var busy time.Duration
	lanes := time.Duration(min(cmp.Or(v.doc.MaxConcurrent, api.DefaultMaxConcurrent), len(v.imports)))
	for _, m := range v.imports {
		e := v.scheduler.Estimate(m.group.index)
		busy += (e.Precopy + e.Downtime) / lanes
	}
	n.allowance = (historyBudget - eventsPerVM*len(v.imports)) / eventsPerNews / 3
	n.every = max(v.runner.Timing().Progress, busy/time.Duration(n.allowance))
}

var stepNews = step.New(activities.WaitForNews, step.Watching, api.CodeStepFailed, "Follow the working imports", "").Idle()

func (v *wave) askForNews(ctx workflow.Context) {
	const bytesPerDoubling, mostDoublings = 2 << 20, 12
	if v.news.asked != nil || v.status.Totals.Working+v.status.Totals.NeedsAttention == 0 {
		return
	}
	doublings := max(v.news.times/v.news.allowance, workflow.GetInfo(ctx).GetCurrentHistorySize()/bytesPerDoubling-1)
	v.news.times++
	v.news.asked = stepNews.Start(ctx, v.runner, activities.NewsInput{Source: v.doc.Source, Every: min(v.news.every, 24*time.Hour) << min(doublings, mostDoublings)})
}

// takeNews ignores the entry of an import that has reported a newer phase meanwhile.
func (v *wave) takeNews(found activities.News) {
	if pace := found.Pace; pace != nil {
		v.scheduler.SetDiskLimits(pace.PerHost, pace.PerDatastore)
		v.scheduler.SetDiskRate(wavefile.DiskRate(v.doc, pace.DiskRate))
	}
	for _, news := range found.Entries {
		if m := v.importOf(news.Now.ID); m != nil && !m.ended && m.entry.Admitted && m.entry.Phase == news.Was {
			v.follow(m, news.Now)
		}
	}
}
