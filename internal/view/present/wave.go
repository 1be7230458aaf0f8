package present

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/vmferry/vmferry/api"
)

// WaveColumns is the width of the table of a wave's imports.
const WaveColumns = 6

// WaveHeader heads that table.
var WaveHeader = [WaveColumns]string{"VM", "App", "Target", "Phase", "Copied", "Detail"}

// WaveCells is an import's row in that table.
func WaveCells(s *api.ImportStatus) [WaveColumns]string {
	copied, detail := "-", ""
	if s.Progress != nil {
		copied = strconv.Itoa(s.Progress.Percent) + "%"
	}
	switch {
	case s.Error != nil:
		detail = s.Error.Error()
	case s.AlreadyImported || s.Unverified:
		detail = s.Message
	case s.WaitingFor != "":
		detail = "waiting for " + s.WaitingFor
	}
	if s.Rehearsed != nil && !s.Phase.Ended() {
		detail = andThen(detail, "Rehearsal "+LastRehearsal(s.Rehearsed))
	}
	if len(s.Warnings) > 0 {
		detail = andThen(detail, s.Warnings[0])
	}
	return [WaveColumns]string{s.Source.Name, cmp.Or(s.App, "-"), TargetName(s.Target), Phase(*s), copied, detail}
}

// andThen adds a sentence to a text that may be empty, or may end in a full stop already.
func andThen(first, next string) string {
	return strings.TrimPrefix(strings.TrimSuffix(first, ".")+". "+next, ". ")
}

// WaveRows describes a wave as a whole. What is left of a window is given only if live.
func WaveRows(s api.WaveStatus, now time.Time, live bool) []Row {
	rows := []Row{{"Phase", string(s.Phase)}}
	if s.WaitingFor != "" {
		rows = append(rows, Row{"Waiting for", s.WaitingFor})
	}
	if s.Error != nil {
		rows = append(rows, Row{"Error", s.Error.Error()})
	}
	if s.Message != "" {
		rows = append(rows, Row{"Result", s.Message})
	}
	// An outcome quotes the totals, which a later rollback or recovery changes.
	if totals := Totals(s.Totals); s.Totals.VMs > 0 && !s.Phase.Ended() {
		rows = append(rows, Row{"Totals", totals})
	} else if s.Totals.VMs > 0 && !strings.Contains(rows[len(rows)-1].Text, totals+".") {
		rows = append(rows, Row{"Now", totals})
	}
	if s.Window != nil {
		rows = append(rows, Row{"Window", Window(*s.Window, now, live)})
	}
	if left := s.FailuresLeft; left != nil && *left < 0 {
		rows = append(rows, Row{"Failure budget", "spent"})
	} else if left != nil {
		rows = append(rows, Row{"Failure budget", Count(*left, "failure", "failures") + " left"})
	}
	for _, approval := range s.Approvals {
		rows = append(rows, Row{"Approval", Count(approval.VMs, "VM", "VMs") + ", " + Approval(approval.Approval)})
	}
	for _, notice := range s.Notices {
		rows = append(rows, Row{"Notice", api.FormatTime(notice.At) + ": " + notice.Message})
	}
	return rows
}

// Totals counts a wave's imports, and leaves out the counts that are zero.
func Totals(t api.Totals) string {
	parts := []string{fmt.Sprintf("%d of %s imported", t.Succeeded, Count(t.VMs, "VM", "VMs"))}
	for _, part := range []struct {
		n    int
		what string
	}{{t.Unverified, "of them not verified"}, {t.Held, "held"}, {t.Working, "working"}, {t.Waiting, "waiting"}, {t.NeedsAttention, "in need of attention"}, {t.Failed, "failed"}, {t.Canceled, "canceled"}, {t.RolledBack, "rolled back"}} {
		if part.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", part.n, part.what))
		}
	}
	return strings.Join(parts, ", ")
}

// Window says when a window closes, or if it is not open yet, when it opens.
func Window(w api.WindowStatus, now time.Time, live bool) string {
	text, left := "open until "+Moment(w.Closes), ", "+Length(w.Closes.Sub(now))+" left"
	if w.Opens.After(now) {
		if text, left = "opens "+Moment(w.Opens), ", in "+Length(w.Opens.Sub(now)); !w.Closes.IsZero() {
			text += " for " + Length(w.Closes.Sub(w.Opens))
		}
	} else if w.Closes.IsZero() {
		return "open"
	}
	if live {
		text += left
	}
	return text
}

// Moment gives a time with its weekday, at its own offset.
func Moment(t time.Time) string {
	if _, east := t.Zone(); east == 0 {
		return t.Format("Mon 2006-01-02 15:04") + " UTC"
	}
	return t.Format("Mon 2006-01-02 15:04 -07:00")
}

// Length gives a duration in its two largest units.
func Length(d time.Duration) string {
	switch d = max(d, 0).Round(time.Second); {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%dd%dh", d/(24*time.Hour), d%(24*time.Hour)/time.Hour)
	case d >= time.Hour:
		return strings.TrimSuffix(fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute), "00m")
	case d >= time.Minute && d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return d.String()
}
