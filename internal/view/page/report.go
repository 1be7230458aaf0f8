package page

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/vmferry/vmferry/internal/estate/audit"
	"github.com/vmferry/vmferry/internal/record"
)

// lull is the longest quiet time within one chart. On an axis of weeks, minutes of downtime could not be seen.
const lull = 3 * time.Hour

// Report writes a report.
func Report(out io.Writer, r audit.Report) error {
	view := struct {
		audit.Report
		Entries []entry
		Charts  []*chart
	}{Report: r}
	for n, i := range r.Imports {
		view.Entries = append(view.Entries, entry{i, n + 1})
	}
	view.Charts = charts(view.Entries, r.MadeAt)
	return write(out, "report.html", view)
}

type entry struct {
	audit.Import
	Number int
}

// Who says who was behind an event.
func (entry) Who(e record.Event) string { return audit.Attribution(e) }

// stretch is a time that an import spent in one way. Its Kind is a class in the style sheet.
type stretch struct {
	Kind     string
	from, to time.Time
	// Title, Left and Width are set once it is on a chart.
	Title, Left, Width string
}

// chart is the imports that were at work in one stretch of time, such as a change window.
type chart struct {
	From, To time.Time
	Ticks    []tick
	Lanes    []lane
}

type lane struct {
	entry
	Stretches []stretch
}

// outages cuts each of an import's outages where the target was started.
func (e entry) outages(now time.Time) (all []stretch) {
	for _, outage := range e.Outages {
		s := stretch{Kind: "down", from: outage.From, to: outage.To}
		if outage.Rollback {
			s.Kind = "back"
		} else if outage.To.IsZero() {
			s.Kind, s.to = "unended", cmp.Or(e.EndedAt, now)
		}
		s.to = cmp.Or(s.to, now)
		if at := slices.IndexFunc(e.Timeline, func(event record.Event) bool {
			return event.What == record.TargetStarted && event.At.After(s.from) && event.At.Before(s.to)
		}); at >= 0 && s.Kind == "down" {
			all = append(all, stretch{Kind: "down", from: s.from, to: e.Timeline[at].At})
			s.Kind, s.from = "boot", e.Timeline[at].At
		}
		all = append(all, s)
	}
	return all
}

// work is the import's own run, without the wait until a later rollback.
func (e entry) work(now time.Time) stretch {
	s := stretch{Kind: "work", from: e.StartedAt, to: cmp.Or(e.EndedAt, now)}
	if at := slices.IndexFunc(e.Timeline, record.Event.Ends); at >= 0 {
		s.to = e.Timeline[at].At
	}
	return s
}

// charts gives each group of outages an axis of its own. An import with none is placed by its end.
func charts(entries []entry, now time.Time) (all []*chart) {
	type piece struct {
		entry
		stretch
	}
	var pieces []piece
	for _, e := range entries {
		stretches := e.outages(now)
		if end := e.work(now).to; stretches == nil {
			stretches = []stretch{{from: end, to: end}}
		}
		for _, s := range stretches {
			pieces = append(pieces, piece{e, s})
		}
	}
	slices.SortStableFunc(pieces, func(a, b piece) int { return a.from.Compare(b.from) })
	var c *chart
	for _, p := range pieces {
		if c == nil || p.from.Sub(c.To) > lull {
			c = &chart{From: p.from, To: p.to}
			all = append(all, c)
		}
		if p.to.After(c.To) {
			c.To = p.to
		}
		at := slices.IndexFunc(c.Lanes, func(l lane) bool { return l.Number == p.Number })
		if at < 0 {
			at, c.Lanes = len(c.Lanes), append(c.Lanes, lane{p.entry, []stretch{p.work(now)}})
		}
		if p.Kind != "" {
			c.Lanes[at].Stretches = append(c.Lanes[at].Stretches, p.stretch)
		}
	}
	for _, c := range all {
		c.layOut()
	}
	return all
}

func (c *chart) layOut() {
	margin := max(c.To.Sub(c.From)/12, 2*time.Second)
	from, to := c.From.Add(-margin), c.To.Add(margin)
	place := func(t time.Time) float64 { return min(100, max(0, 100*t.Sub(from).Seconds()/to.Sub(from).Seconds())) }
	step, layout := time.Second, time.TimeOnly
	for _, seconds := range []time.Duration{2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600} {
		if to.Sub(from) > 8*step {
			step = seconds * time.Second
		}
	}
	if step >= time.Minute {
		layout = "15:04"
	}
	for to.Sub(from) > 8*step {
		step, layout = 2*step, "Jan 2"
	}
	for at := from.Truncate(step).Add(step); place(at) < 92; at = at.Add(step) {
		c.Ticks = append(c.Ticks, tick{fmt.Sprintf("%.2f", place(at)), at.UTC().Format(layout)})
	}
	for i := range c.Lanes {
		stretches := slices.DeleteFunc(c.Lanes[i].Stretches, func(s stretch) bool { return s.to.Before(from) })
		for n, s := range stretches {
			stretches[n].Left, stretches[n].Width = fmt.Sprintf("%.2f", place(s.from)), fmt.Sprintf("%.2f", place(s.to)-place(s.from))
			stretches[n].Title = fmt.Sprintf("%s to %s, %s", s.from.UTC().Format(time.DateTime), s.to.UTC().Format(time.TimeOnly), s.to.Sub(s.from).Round(time.Second))
		}
		c.Lanes[i].Stretches = stretches
	}
}
