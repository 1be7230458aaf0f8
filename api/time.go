package api

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // A zone's name must be known on every worker.
)

// Duration is a length of time written as "90s", "10m" or "1h30m".
type Duration string

// Value returns the duration, or zero if it is empty or not valid.
func (d Duration) Value() time.Duration {
	value, _ := time.ParseDuration(string(d))
	return value
}

func (d Duration) validate(field string) error {
	if d != "" && d.Value() <= 0 {
		return faultIn(field, "%s is %q: write a positive duration with its unit, such as 90s or 10m", field, d)
	}
	return nil
}

const timeHint = `write 2027-03-06T22:00:00+01:00 or "2027-03-06 22:00 Europe/Berlin"`

var timePattern = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[Tt ]+(\d\d?:\d\d)(:\d\d(?:\.\d+)?)?\s*(.*)$`)

// ParseTime reads a date and time followed by an offset or an IANA zone.
// It refuses a time with neither, and one that daylight saving skips or repeats.
func ParseTime(text string) (time.Time, error) {
	parts := timePattern.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return time.Time{}, fmt.Errorf("%q is not a time: %s", text, timeHint)
	}
	seconds, zone := parts[3], strings.Trim(parts[4], "[]")
	if seconds == "" {
		seconds = ":00"
	}
	wall, err := time.Parse(time.DateTime, parts[1]+" "+parts[2]+seconds)
	if err != nil {
		return time.Time{}, fmt.Errorf("%q is not a date and time that exists: %s", text, timeHint)
	}
	if zone == "" {
		return time.Time{}, fmt.Errorf("%q has no offset or time zone: %s", text, timeHint)
	}
	if strings.EqualFold(zone, "z") || strings.EqualFold(zone, "utc") {
		return wall, nil
	}
	for _, layout := range []string{"-07:00", "-0700", "-07"} {
		if offset, err := time.Parse(layout, zone); err == nil {
			_, east := offset.Zone()
			return atOffset(wall, east), nil
		}
	}
	// Abbreviations such as CST name several zones, and Local differs by machine.
	location, err := time.LoadLocation(zone)
	if err != nil || !strings.Contains(zone, "/") {
		return time.Time{}, fmt.Errorf("%q is not an offset or a time zone: %s", zone, timeHint)
	}
	return inZone(text, wall, location)
}

func atOffset(wall time.Time, east int) time.Time {
	return wall.Add(-time.Duration(east) * time.Second).In(time.FixedZone("", east))
}

// inZone tries the offsets in force a day before and a day after.
func inZone(text string, wall time.Time, location *time.Location) (time.Time, error) {
	var found []time.Time
	for _, shift := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, east := wall.Add(shift).In(location).Zone()
		candidate := atOffset(wall, east)
		if _, actual := candidate.In(location).Zone(); actual == east && (found == nil || !found[0].Equal(candidate)) {
			found = append(found, candidate)
		}
	}
	switch len(found) {
	case 0:
		return time.Time{}, fmt.Errorf("%q does not exist, because the clocks skip it: choose another time", text)
	case 1:
		return found[0], nil
	default:
		return time.Time{}, fmt.Errorf("%q happens twice, because the clocks go back: write %s or %s",
			text, found[0].Format(time.RFC3339), found[1].Format(time.RFC3339))
	}
}

// FormatTime shows t at its own offset and in UTC.
func FormatTime(t time.Time) string {
	utc := t.UTC().Format(time.DateTime) + " UTC"
	if _, east := t.Zone(); east == 0 {
		return utc
	}
	return t.Format(time.DateTime+" -07:00") + " (" + utc + ")"
}
