package plan

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/vmferry/vmferry/api"
)

const (
	datePattern  = `\d{4}-\d\d-\d\d`
	clockPattern = `\d\d?:\d\d`
	// A zone may end a window or a freeze.
	zonePattern = `(?:[ ,]+([A-Za-z][-+\w/]*))?$`
	untilWord   = ` *(?:\.\.|–|-|/| to ) *`
)

var (
	recurringWindow = regexp.MustCompile(`^([A-Za-z][-–A-Za-z,. ]*?)?[ @]*(` + clockPattern + `)(?:` + untilWord + `(` + clockPattern + `)|(?: for |[ +/]+)(\d[\d.hms]*))` + zonePattern)
	singleWindow    = regexp.MustCompile(`^(` + datePattern + `[ T]` + clockPattern + `)(?: for |[ +/]+)(\d[\d.]*[hms][\d.hms]*)` + zonePattern)
	period          = regexp.MustCompile(`^(` + datePattern + `(?:[ T]` + clockPattern + `)?)(?:(?:` + untilWord + `|[ :,]+)(` + datePattern + `(?:[ T]` + clockPattern + `)?))?` + zonePattern)
)

// ParseWindow reads a window written on one line. The calendar checks its parts.
func ParseWindow(line string) (api.Window, error) {
	line = strings.Join(strings.Fields(line), " ")
	if parts := recurringWindow.FindStringSubmatch(line); parts != nil {
		window := api.Window{Start: parts[2], End: parts[3], Duration: api.Duration(parts[4]), TimeZone: parts[5]}
		if days := strings.FieldsFunc(parts[1], func(r rune) bool { return r == ',' || r == ' ' }); len(days) > 0 && !strings.EqualFold(parts[1], "daily") {
			window.Days = days
		}
		return window, nil
	}
	if parts := singleWindow.FindStringSubmatch(line); parts != nil {
		return api.Window{From: parts[1], Duration: api.Duration(parts[2]), TimeZone: parts[3]}, nil
	}
	if parts := period.FindStringSubmatch(line); parts != nil && parts[2] != "" {
		return api.Window{From: parts[1], To: parts[2], TimeZone: parts[3]}, nil
	}
	return api.Window{}, fmt.Errorf(`--window is %q: write it as "Sat 22:00 6h", "Mon-Fri 01:00-04:00" or "2027-03-06 22:00 30h"`, line)
}

// ParseFreeze reads a freeze written on one line.
func ParseFreeze(line string) (api.Freeze, error) {
	parts := period.FindStringSubmatch(strings.Join(strings.Fields(line), " "))
	if parts == nil {
		return api.Freeze{}, fmt.Errorf(`--freeze is %q: write it as 2027-03-26 or 2027-03-26..2027-03-29`, line)
	}
	return api.Freeze{From: parts[1], To: parts[2], TimeZone: parts[3]}, nil
}
