package calendar

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vmferry/vmferry/api"
)

const (
	maxEntries = 100
	maxLength  = 7 * day
)

// reader collects every problem, so that all can be reported at once.
type reader struct {
	Calendar
	problems []api.Problem
}

func (r *reader) problem(path, format string, args ...any) {
	r.problems = append(r.problems, api.Problem{Path: path, Code: api.CodeInvalidInput, Message: fmt.Sprintf(format, args...)})
}

// Of reads a wave's windows and freezes.
func Of(wave api.Wave) (Calendar, []api.Problem) {
	r := &reader{}
	if len(wave.Windows) > maxEntries || len(wave.Freezes) > maxEntries {
		r.problem("windows", "A wave takes at most %d windows and %d freezes.", maxEntries, maxEntries)
		return Calendar{}, r.problems
	}
	common := r.location("timeZone", wave.TimeZone)
	var zones []*time.Location
	for i, window := range wave.Windows {
		path := fmt.Sprintf("windows[%d]", i)
		zone := cmp.Or(r.location(path+".timeZone", window.TimeZone), common)
		if r.window(path, window, zone); zone != nil {
			zones = append(zones, zone)
		}
	}
	if common != nil || zones == nil {
		zones = []*time.Location{cmp.Or(common, time.UTC)}
	}
	for i, freeze := range wave.Freezes {
		path := fmt.Sprintf("freezes[%d]", i)
		if zone := r.location(path+".timeZone", freeze.TimeZone); zone != nil {
			r.freeze(path, freeze, []*time.Location{zone})
		} else {
			r.freeze(path, freeze, zones)
		}
	}
	r.freezes, r.zone = merge(r.freezes), zones[0]
	return r.Calendar, r.problems
}

// location returns nil for no name, and UTC for a bad one so that it causes no further problem.
func (r *reader) location(path, name string) *time.Location {
	if name = strings.TrimSpace(name); name == "" {
		return nil
	}
	if strings.EqualFold(name, "utc") {
		return time.UTC
	}
	zone, err := time.LoadLocation(name)
	// Abbreviations such as CST name several zones, and Local differs by machine.
	if err != nil || !strings.Contains(name, "/") {
		r.problem(path, "%.80q is not a time zone. Write its IANA name, such as Europe/Berlin, or UTC.", name)
		return time.UTC
	}
	return zone
}

func (r *reader) window(path string, w api.Window, zone *time.Location) {
	length := w.Duration.Value()
	switch ends := w.End + w.To; {
	case w.Start == "" && w.From == "":
		r.problem(path, `A window needs a start, such as "22:00", or for a single one a from, such as "2027-03-06 22:00".`)
	case w.From != "" && (w.Start+w.End != "" || len(w.Days) > 0) || w.Start != "" && w.To != "":
		r.problem(path, "A window has days, start and end if it recurs, or from and to if it does not. Do not mix them.")
	case (ends == "") == (w.Duration == ""):
		r.problem(path, "A window needs a duration, or else an end (to, for a single one), and not both.")
	case w.Duration != "" && length <= 0:
		r.problem(path+".duration", "%.80q is not a duration. Write it with its unit, such as 6h or 90m.", w.Duration)
	case w.Start != "" && length > maxLength:
		r.problem(path+".duration", "A recurring window lasts at most a week (168h).")
	case w.Start != "":
		r.recurring(path, w, zone)
	default:
		start, ok := r.moment(path+".from", w.From, zone, false)
		end := start.Add(length)
		if w.To != "" && ok {
			end, ok = r.moment(path+".to", w.To, zone, true)
		}
		if ok && r.inOrder(path, start, end) {
			r.once = append(r.once, Span{start, end})
		}
	}
}

func (r *reader) recurring(path string, w api.Window, zone *time.Location) {
	if zone == nil {
		r.problem(path, "The window needs a timeZone, such as Europe/Berlin.")
	}
	window := weekly{days: r.days(path+".days", w.Days), start: r.clock(path+".start", w.Start), length: w.Duration.Value(), zone: cmp.Or(zone, time.UTC)}
	if w.End != "" {
		if window.end = r.clock(path+".end", w.End); window.end <= window.start {
			window.end += day
		}
	}
	r.weekly = append(r.weekly, window)
}

// freeze holds in each of the zones, since it is meant for every window.
func (r *reader) freeze(path string, f api.Freeze, zones []*time.Location) {
	if f.From == "" {
		r.problem(path, "A freeze needs a from, such as 2027-03-26.")
		return
	}
	for _, zone := range zones {
		start, ok := r.moment(path+".from", f.From, zone, false)
		if !ok {
			return
		}
		end, ok := r.moment(path+".to", cmp.Or(f.To, f.From), zone, true)
		if !ok || !r.inOrder(path, start, end) {
			return
		}
		r.freezes = append(r.freezes, Span{start, end})
	}
}

func (r *reader) inOrder(path string, start, end time.Time) bool {
	if !end.After(start) {
		r.problem(path, "It does not end after it starts. Give it a later to.")
	}
	return end.After(start)
}

var (
	clockPattern  = regexp.MustCompile(`^(\d\d?):([0-5]\d)(?::([0-5]\d))?$`)
	momentPattern = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[Tt ]+(\d\d?:\d\d(?::\d\d)?))?$`)
)

func parseClock(text string) (time.Duration, bool) {
	parts := clockPattern.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return 0, false
	}
	var since time.Duration
	for i, unit := range []time.Duration{time.Hour, time.Minute, time.Second} {
		n, _ := strconv.Atoi(parts[i+1]) // the seconds may be missing
		since += time.Duration(n) * unit
	}
	return since, since <= day
}

func (r *reader) clock(path, text string) time.Duration {
	since, ok := parseClock(text)
	if !ok {
		r.problem(path, "%.80q is not a time of day. Write it on the 24-hour clock, such as 22:00. A single window has from and to.", text)
	}
	return since
}

// moment reads a date or a time. A date alone means the start of that day, or with isEnd its end.
func (r *reader) moment(path, text string, zone *time.Location, isEnd bool) (time.Time, bool) {
	parts := momentPattern.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		at, err := api.ParseTime(text)
		if err != nil {
			r.problem(path, "%.200s. A date alone, such as 2027-03-26, will do too.", err.Error())
		}
		return at, err == nil
	}
	wall, err := time.Parse(time.DateOnly, parts[1])
	since, ok := parseClock(cmp.Or(parts[2], "0:00"))
	switch {
	case err != nil || !ok:
		r.problem(path, "%q is not a date and time that exists. Write the year, the month and then the day.", text)
		return wall, false
	case zone == nil:
		r.problem(path, "%q needs a timeZone beside it, such as Europe/Berlin.", text)
		return wall, false
	case parts[2] == "" && isEnd:
		since = day
	}
	return whenClockShows(wall.Add(since), zone), true
}

func (r *reader) days(path string, written []string) (days [7]bool) {
	if written == nil {
		written = []string{"sun-sat"}
	} else if len(written) == 0 {
		r.problem(path, "days is empty. Name some, or leave it out to mean every day.")
	}
	for i, entry := range written {
		for item := range strings.SplitSeq(strings.ReplaceAll(entry, "–", "-"), ",") {
			from, to, isRange := strings.Cut(item, "-")
			first, last := weekday(from), weekday(from)
			if isRange {
				last = weekday(to)
			}
			if first < 0 || last < 0 {
				r.problem(fmt.Sprintf("%s[%d]", path, i), "%.80q is not a day. Write Sat, Saturday or a range such as Mon-Fri.", strings.TrimSpace(item))
				continue
			}
			for days[last] = true; first != last; first = (first + 1) % 7 {
				days[first] = true
			}
		}
	}
	return days
}

// weekday takes two or more letters of a day's English name, and returns -1 for anything else.
func weekday(text string) int {
	text = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), ".")
	return slices.IndexFunc([]string{"sundays", "mondays", "tuesdays", "wednesdays", "thursdays", "fridays", "saturdays"}, func(name string) bool {
		return len(text) >= 2 && strings.HasPrefix(name, text)
	})
}
