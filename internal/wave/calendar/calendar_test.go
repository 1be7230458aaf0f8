package calendar_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/vmferry/vmferry/api"
	_ "github.com/vmferry/vmferry/internal/testkit/seeded"
	"github.com/vmferry/vmferry/internal/wave/calendar"
)

const berlin = "Europe/Berlin"

func utc(text string) time.Time {
	at, err := time.Parse("2006-01-02 15:04", text)
	if err != nil {
		panic(err)
	}
	return at
}

func TestSpans(t *testing.T) {
	saturday := api.Window{Days: []string{"Sat"}, Start: "22:00", Duration: "6h", TimeZone: berlin}
	for name, c := range map[string]struct {
		wave api.Wave
		from string
		// want is the first spans, in UTC.
		want []string
	}{
		"across midnight":              {api.Wave{Windows: []api.Window{saturday}}, "2027-03-01 00:00", []string{"03-06 21:00 to 03-07 03:00", "03-13 21:00 to 03-14 03:00"}},
		"open already, after midnight": {api.Wave{Windows: []api.Window{saturday}}, "2027-03-07 02:00", []string{"03-06 21:00 to 03-07 03:00"}},
		"a duration is elapsed time when the clocks go forward": {
			api.Wave{Windows: []api.Window{saturday}}, "2027-03-22 00:00", []string{"03-27 21:00 to 03-28 03:00", "04-03 20:00 to 04-04 02:00"}},
		"and when they go back": {api.Wave{Windows: []api.Window{saturday}}, "2027-10-25 00:00", []string{"10-30 20:00 to 10-31 02:00", "11-06 21:00 to 11-07 03:00"}},
		"an end is on the clock": {
			api.Wave{TimeZone: berlin, Windows: []api.Window{{Days: []string{"saturday"}, Start: "22:00", End: "4:00"}}}, "2027-03-22 00:00", []string{"03-27 21:00 to 03-28 02:00"}},
		"a start that the clocks skip opens at the jump": {
			api.Wave{TimeZone: berlin, Windows: []api.Window{{Start: "02:30", End: "04:00"}}}, "2027-03-27 12:00", []string{"03-28 01:00 to 03-28 02:00", "03-29 00:30 to 03-29 02:00"}},
		"a start that they repeat opens once": {
			api.Wave{TimeZone: berlin, Windows: []api.Window{{Start: "02:15", Duration: "30m"}}}, "2027-10-30 12:00", []string{"10-31 00:15 to 10-31 00:45", "11-01 01:15 to 11-01 01:45"}},
		"windows that touch are one": {
			api.Wave{TimeZone: "UTC", Windows: []api.Window{{Days: []string{"Fri-Sun"}, Start: "0:00", End: "24:00"}}}, "2027-03-01 00:00", []string{"03-05 00:00 to 03-08 00:00"}},
		"a freeze includes its last day, in the windows' zone": {
			api.Wave{Windows: []api.Window{saturday}, Freezes: []api.Freeze{{From: "2027-03-05", To: "2027-03-06"}}}, "2027-03-01 00:00", []string{"03-06 23:00 to 03-07 03:00"}},
		"a freeze alone": {api.Wave{Freezes: []api.Freeze{{From: "2027-03-05"}}}, "2027-03-05 12:00", []string{"03-06 00:00 to 01-01 00:00"}},
		"single windows": {
			api.Wave{Windows: []api.Window{{From: "2027-03-09T10:00:00Z", Duration: "1h"}, {From: "2027-03-06 22:00", To: "2027-03-07", TimeZone: berlin}}},
			"2027-03-01 00:00", []string{"03-06 21:00 to 03-07 23:00", "03-09 10:00 to 03-09 11:00"}},
	} {
		t.Run(name, func(t *testing.T) {
			read, problems := calendar.Of(c.wave)
			require.Empty(t, problems)
			var got []string
			for _, span := range read.Ahead(utc(c.from))[:len(c.want)] {
				got = append(got, span.Start.UTC().Format("01-02 15:04")+" to "+span.End.UTC().Format("01-02 15:04"))
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestAWindowThatNeverClosesHasNoEnd(t *testing.T) {
	always, _ := calendar.Of(api.Wave{Windows: []api.Window{{Start: "00:00", End: "24:00", TimeZone: berlin}}})
	spans := always.Ahead(utc("2027-03-20 00:00"))
	require.Len(t, spans, 1)
	assert.Equal(t, calendar.Forever, spans[0].End)
}

// The oracle reads the zone's clock at a moment, and knows nothing of offsets.
func TestOpenMomentsAreThoseThatTheClockShows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{berlin, "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu", "America/New_York"}).Draw(t, "zone")
		zone, _ := time.LoadLocation(name)
		days := rapid.SliceOfN(rapid.IntRange(0, 6), 1, 4).Draw(t, "days")
		start, length := rapid.IntRange(0, 47).Draw(t, "start")*30, rapid.IntRange(1, 47).Draw(t, "length")*30
		clock := func(minutes int) string { return fmt.Sprintf("%d:%02d", minutes/60%24, minutes%60) }
		window := api.Window{Start: clock(start), End: clock(start + length), TimeZone: name}
		for _, day := range days {
			window.Days = append(window.Days, time.Weekday(day).String())
		}
		_, change := utc("2027-01-01 00:00").AddDate(0, rapid.IntRange(0, 30).Draw(t, "month"), 0).In(zone).ZoneBounds()
		if change.IsZero() {
			change = utc("2027-06-01 00:00")
		}
		from := change.Add(-72 * time.Hour)
		read, problems := calendar.Of(api.Wave{Windows: []api.Window{window}})
		require.Empty(t, problems)
		spans, latest := read.Ahead(from), time.Time{}
		for at := from; at.Before(change.Add(72 * time.Hour)); at = at.Add(15 * time.Minute) {
			// A clock that goes back does not open a window again.
			if shown := utc(at.In(zone).Format("2006-01-02 15:04")); shown.After(latest) {
				latest = shown
			}
			minute, today := latest.Hour()*60+latest.Minute(), int(latest.Weekday())
			want := slices.Contains(days, today) && minute >= start && minute < start+length || slices.Contains(days, (today+6)%7) && minute+24*60 < start+length
			span, found := calendar.Fit(spans, at, 0)
			require.Equal(t, want, found && span.Start.Equal(at), "at %s", at.In(zone))
		}
	})
}
