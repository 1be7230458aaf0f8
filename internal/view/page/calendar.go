package page

import (
	"time"

	"github.com/vmferry/vmferry/internal/estate/plan"
)

type month struct {
	Title string
	// Days starts with empty ones, back to Monday.
	Days []*day
}

type day struct {
	Number int
	// Copying is true from a wave's start until its window.
	Copying, Frozen bool
	Waves           []string
}

// months lays out each month in which a wave starts, copies or cuts over.
func months(p plan.Plan) (all []month) {
	days := map[string]*day{}
	on := func(t time.Time) *day {
		if days[t.Format(time.DateOnly)] == nil {
			all = append(all, newMonth(t, days))
		}
		return days[t.Format(time.DateOnly)]
	}
	for _, wave := range p.Waves {
		cutover := wave.StartBy
		if !wave.Opens.IsZero() {
			cutover = wave.Opens
		}
		for at := wave.StartBy; at.Before(cutover); at = nextDay(at) {
			on(at).Copying = true
		}
		on(cutover).Waves = append(on(cutover).Waves, wave.Name)
	}
	for _, freeze := range p.Calendar.Freezes() {
		for at := freeze.Start.In(p.From.Location()); at.Before(freeze.End); at = nextDay(at) {
			if d := days[at.Format(time.DateOnly)]; d != nil {
				d.Frozen = true
			}
		}
	}
	return all
}

// nextDay returns its start. Where daylight saving skips midnight, Go may give the hour before.
func nextDay(t time.Time) time.Time {
	next := time.Date(t.Year(), t.Month(), t.Day()+1, 0, 0, 0, 0, t.Location())
	for next.Day() == t.Day() {
		next = next.Add(time.Hour)
	}
	return next
}

func newMonth(in time.Time, days map[string]*day) month {
	first := time.Date(in.Year(), in.Month(), 1, 0, 0, 0, 0, time.UTC)
	m := month{Title: first.Format("January 2006"), Days: make([]*day, (first.Weekday()+6)%7)}
	for at := first; at.Month() == first.Month(); at = at.AddDate(0, 0, 1) {
		d := &day{Number: at.Day()}
		m.Days, days[at.Format(time.DateOnly)] = append(m.Days, d), d
	}
	return m
}
