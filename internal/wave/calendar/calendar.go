// Package calendar says when a source may be down: inside a window, and outside every freeze.
package calendar

import (
	"slices"
	"time"
)

const day = 24 * time.Hour

// Forever is the End of a span that never closes.
var Forever = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

// Span is the time from Start until just before End.
type Span struct{ Start, End time.Time }

// Calendar is a wave's windows and freezes. The zero value is always open.
type Calendar struct {
	weekly        []weekly
	once, freezes []Span
	// zone is where the first window is, for showing times.
	zone *time.Location
}

// weekly is a recurring window. It has a length, or an end on the clock.
type weekly struct {
	days               [7]bool
	start, end, length time.Duration
	zone               *time.Location
}

// HasWindows is false when only freezes close the calendar.
func (c Calendar) HasWindows() bool { return len(c.weekly)+len(c.once) > 0 }

// Zone is the time zone in which to show the calendar's times.
func (c Calendar) Zone() *time.Location {
	if c.zone == nil {
		return time.UTC
	}
	return c.zone
}

// Freezes returns the freezes, in order.
func (c Calendar) Freezes() []Span { return slices.Clone(c.freezes) }

// Ahead returns the open spans that end after now, in order, for long enough that
// later ones only repeat them. Windows that touch are one span.
func (c Calendar) Ahead(now time.Time) []Span {
	settled := now
	for _, span := range slices.Concat(c.once, c.freezes) {
		settled = later(settled, span.End)
	}
	return c.Between(now, settled.Add(15*day))
}

// Between returns the open spans that end after from and start before to. They
// are whole, but for the start of one that has been open for more than a week.
func (c Calendar) Between(from, to time.Time) []Span {
	const furthest, overlap = 10 * 366 * day, 9 * day
	if limit := from.Add(furthest); to.After(limit) {
		to = limit
	}
	first, last := from.Add(-overlap), to.Add(overlap)
	open := slices.Clone(c.once)
	if !c.HasWindows() {
		open = append(open, Span{first, Forever})
	}
	for _, w := range c.weekly {
		open = append(open, w.between(first, last)...)
	}
	open = merge(open)
	// A week without a break repeats for ever.
	if n := len(open) - 1; len(c.weekly) > 0 && n >= 0 && !open[n].End.Before(last) && open[n].Start.Before(to) {
		open[n].End = Forever
	}
	for _, freeze := range c.freezes {
		open = without(open, freeze)
	}
	return slices.DeleteFunc(open, func(s Span) bool { return !s.End.After(from) || !s.Start.Before(to) })
}

// Fit returns the first of spans that has this much time left after from, cut to start no earlier.
func Fit(spans []Span, from time.Time, need time.Duration) (Span, bool) {
	for _, span := range spans {
		if span.Start = later(span.Start, from); span.End.After(span.Start) && span.End.Sub(span.Start) >= need {
			return span, true
		}
	}
	return Span{}, false
}

func (w weekly) between(from, to time.Time) (spans []Span) {
	year, month, date := from.In(w.zone).Date()
	for midnight := time.Date(year, month, date, 0, 0, 0, 0, time.UTC); midnight.Before(to.Add(day)); midnight = midnight.Add(day) {
		if !w.days[midnight.Weekday()] {
			continue
		}
		start := whenClockShows(midnight.Add(w.start), w.zone)
		end := start.Add(w.length)
		if w.length == 0 {
			end = whenClockShows(midnight.Add(w.end), w.zone)
		}
		if end.After(start) {
			spans = append(spans, Span{start, end})
		}
	}
	return spans
}

// whenClockShows returns the first moment at which a zone's clocks have reached
// wall, which is given as if in UTC. For a time that daylight saving skips that
// is the moment of the jump, and for one that it repeats it is the first of the two.
func whenClockShows(wall time.Time, zone *time.Location) time.Time {
	for at := wall.Add(-day).In(zone); ; {
		_, east := at.Zone()
		_, change := at.ZoneBounds()
		if found := wall.Add(-time.Duration(east) * time.Second).In(zone); change.IsZero() || found.Before(change) || !change.After(at) {
			return later(found, at)
		}
		at = change
	}
}

func merge(spans []Span) (merged []Span) {
	slices.SortFunc(spans, func(a, b Span) int { return a.Start.Compare(b.Start) })
	for _, span := range spans {
		if n := len(merged) - 1; n >= 0 && !span.Start.After(merged[n].End) {
			merged[n].End = later(merged[n].End, span.End)
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}

func without(spans []Span, cut Span) (left []Span) {
	for _, span := range spans {
		if !span.Start.Before(cut.End) || !cut.Start.Before(span.End) {
			left = append(left, span)
			continue
		}
		if span.Start.Before(cut.Start) {
			left = append(left, Span{span.Start, cut.Start})
		}
		if cut.End.Before(span.End) {
			left = append(left, Span{cut.End, span.End})
		}
	}
	return left
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
