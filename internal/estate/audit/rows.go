package audit

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/view/present"
)

// Rows is the report as a table for a spreadsheet, with a heading and one row for each import.
func (r Report) Rows() [][]string {
	if len(r.Imports) == 0 && len(r.Rehearsals) > 0 {
		return rehearsalRows(r.Rehearsals)
	}
	rows := [][]string{{
		"id", "wave", "app", "source", "vm", "vmId", "path", "namespace", "target", "engine", "mode", "bytes", "outcome", "errorCode", "error",
		"approvedBy", "ticket", "approvedAt", "startedAt", "endedAt", "expectedDowntimeSeconds", "downtimeSeconds", "stillDown", "checks",
		"superseded", "retirement", "leftBehind", "notCarriedOver", "timeline", "fence", "unverified", "held",
		"guestChanges",
		"console",
	}}
	rows[0] = append(append(rows[0], adapterColumns...), "compared")
	for _, i := range r.Imports {
		approval, failure := cmp.Or(i.Approval, &api.Approval{}), cmp.Or(i.Error, &api.Error{})
		var events []string
		for _, event := range i.Timeline {
			events = append(events, strings.TrimSpace(stamp(event.At)+" "+event.What+" "+Attribution(event)))
		}
		rows = append(rows, []string{
			i.ID, i.Wave, i.App, i.Source.VCenter, i.Source.Name, i.Source.ID, i.Source.Path, i.Target.Namespace, i.Target.Name, i.Engine, i.Mode, fmt.Sprint(i.Bytes),
			string(i.Phase), string(failure.Code), failure.Message, approval.By, approval.Ticket, stamp(approval.GivenAt), stamp(i.StartedAt), stamp(i.EndedAt),
			seconds(i.ExpectedDowntime), seconds(i.Downtime), fmt.Sprint(i.StillDown()), checksCell(i.Checks),
			fmt.Sprint(i.Superseded), i.Retirement, strings.Join(i.LeftBehind, " | "), strings.Join(i.NotCarriedOver, " | "), strings.Join(events, " | "), i.Fence,
			fmt.Sprint(i.Unverified), i.Held,
			strings.Join(i.GuestText(), " | "),
			strings.ReplaceAll(i.Console, "\n", " | "),
		})
		rows[len(rows)-1] = append(append(rows[len(rows)-1], adapterCells(i.Adapters)...), strings.Join(i.ProofText(), " | "))
	}
	return rows
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func seconds(d api.Duration) string {
	if d == "" {
		return ""
	}
	return fmt.Sprint(int64(d.Value().Seconds()))
}

func (c Check) String() string {
	if c.Failure != "" {
		return fmt.Sprintf("%s %s (%s)", c.Check, c.Result, c.Failure)
	}
	return string(c.Check) + " " + c.Result
}

// Attribution says who was behind an event, and why, in brackets. It is empty if the event does not say.
func Attribution(e record.Event) string {
	var parts []string
	for _, part := range [][2]string{{"by ", e.By}, {"ticket ", e.Ticket}, {"", e.Reason}} {
		if part[1] != "" {
			parts = append(parts, part[0]+part[1])
		}
	}
	if parts == nil {
		return ""
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

// OutcomeText is the phase, and says so of a success that was not verified.
func (i Import) OutcomeText() string {
	if i.Unverified {
		return string(i.Phase) + ", not verified"
	}
	return string(i.Phase)
}

// GuestText sums up the adapting of the guest, and lists each change and risk. It is empty if the guest was not inspected.
func (i Import) GuestText() []string {
	if i.Adaptation == nil {
		return nil
	}
	lines := append([]string{present.Adaptation(*i.Adaptation)}, i.Adaptation.Changes...)
	for _, risk := range i.Adaptation.Risks {
		lines = append(lines, "Risk: "+risk)
	}
	return lines
}

// ProofText says what of the copy was compared with the source. It is empty if the engine compares nothing.
func (i Import) ProofText() []string { return present.Proof(i.Proof) }

// DowntimeText is the real downtime in a word or two.
func (i Import) DowntimeText() string {
	if i.StillDown() {
		return "not ended"
	}
	return cmp.Or(string(i.Downtime), "none")
}

// ChecksText counts the checks that passed.
func (i Import) ChecksText() string {
	passed := 0
	for _, check := range i.Checks {
		if check.Result == "passed" {
			passed++
		}
	}
	if i.Checks == nil {
		return "none"
	}
	return fmt.Sprintf("%d of %d", passed, len(i.Checks))
}

// Approver names who consented. An approval with no name came with the input, or from a signal that gave none.
func (i Import) Approver() string {
	if i.Approval == nil {
		return ""
	}
	return cmp.Or(i.Approval.By, "(no name)")
}

// rehearsalRows are those of a report that has no import, as a rehearsal's has not.
func rehearsalRows(rehearsals []Rehearsal) [][]string {
	rows := [][]string{{"id", "wave", "app", "source", "vm", "vmId", "result", "at", "errorCode", "error", "checks", "bootSeconds"}}
	for _, r := range rehearsals {
		failure := cmp.Or(r.Error, &api.Error{})
		rows = append(rows, []string{
			r.ID, r.Wave, r.App, r.Source.VCenter, r.Source.Name, r.Source.ID, r.ResultText(), stamp(r.At), string(failure.Code), failure.Message, checksCell(r.Checks), seconds(r.BootTook),
		})
	}
	return rows
}

func checksCell(checks []Check) string {
	var texts []string
	for _, check := range checks {
		texts = append(texts, check.String())
	}
	return strings.Join(texts, " | ")
}
