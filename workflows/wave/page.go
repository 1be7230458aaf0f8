package wave

import (
	"fmt"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/consent"
	"github.com/vmferry/vmferry/internal/view/present"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/internal/wave/calendar"
	"github.com/vmferry/vmferry/workflows/status"
)

// page is what a wave keeps between one writing of its current details and the next.
type page struct {
	windows []calendar.Span
	// rows spares a replay from escaping 500 rows again for each of 10,000 events.
	rows []pageRow
}

type pageRow struct {
	cells    [present.WaveColumns]string
	markdown string
}

// of returns an import's line. It is an item of a list, since the Web UI has no room for a table.
func (row *pageRow) of(entry *api.ImportStatus) string {
	cells := present.WaveCells(entry)
	if row.cells == cells {
		return row.markdown
	}
	line := present.Phase(*entry)
	if entry.App != "" {
		line = "app " + entry.App + ", " + line
	}
	if entry.Progress != nil {
		line += fmt.Sprintf(", %d%% copied", entry.Progress.Percent)
	}
	if detail := cells[present.WaveColumns-1]; detail != "" {
		line += ": " + detail
	}
	name := "**" + text.Markdown(strings.TrimSpace(entry.Source.Name)) + "**"
	if entry.ID != "" {
		name += " (" + text.Markdown(entry.ID) + ")"
	}
	row.cells, row.markdown = cells, "- "+name+": "+text.Markdown(line)+"\n"
	return row.markdown
}

// Show rewrites the current details, which the Web UI renders as Markdown.
func (v *wave) Show(ctx workflow.Context) {
	var page status.Page
	if v.status.Phase.Ended() {
		page.AsOf(ctx, v.status.ID)
	}
	page.Rows(present.WaveRows(v.status, workflow.Now(ctx), false))
	v.page.rows = append(v.page.rows, make([]pageRow, len(v.status.Imports)-len(v.page.rows))...)
	page.Add("\n")
	for _, trouble := range []bool{true, false} {
		for i := range v.status.Imports {
			if entry := &v.status.Imports[i]; (entry.Error != nil) == trouble {
				page.Add(v.page.rows[i].of(entry))
			}
		}
	}
	if v.news.asked != nil || v.status.Totals.Working > 0 {
		page.Add("\nWorking imports were last asked after " + v.when(workflow.Now(ctx)) + ". `vmferry status` asks them afresh.\n")
	}
	if !v.status.Phase.Ended() {
		v.suggest(ctx, &page)
		page.IfTerminated("Its imports were then told to cancel, and those that had committed went on. See them with", "vmferry status")
	}
	page.Publish(ctx)
}

// suggest offers the signals that would change something now.
func (v *wave) suggest(ctx workflow.Context, page *status.Page) {
	now, goesOn := workflow.Now(ctx), v.cancel == nil
	var lacking, approved, held, uncommitted, acceptable, committed bool
	for _, m := range v.imports {
		committed = committed || m.onTarget()
		acceptable = acceptable || !m.ended && m.entry.Error != nil && m.entry.Error.Code.Acceptable()
		if m.ended || m.canceled || m.entry.Active == api.SideTarget {
			continue
		}
		stands := consent.Stands(m.approval, now)
		uncommitted, approved, held = true, approved || stands, held || m.group.holds(now)
		lacking = lacking || m.entry.AwaitsApproval || !stands && m.needsApproval && m.group.cutover == nil
	}
	for _, offer := range []struct {
		fits            bool
		purpose, signal string
	}{
		{goesOn && (v.holds(now) || v.budget.spent), "To go on", api.SignalResume},
		{held, "To go on with an app or a VM that was held by name, and is named in the input", api.SignalResume},
		{lacking, "To approve the cutovers", api.SignalCutover},
		{acceptable, "To keep the targets that failed their checks", api.SignalAccept},
		{approved, "To take the approvals back", api.SignalWithdraw},
		{approved, "To put the cutovers off", api.SignalDefer},
		{goesOn && !v.paused && !v.budget.spent && (uncommitted || v.scheduler == nil), "To stop admissions", api.SignalPause},
		{goesOn && (uncommitted || v.scheduler == nil), "To undo all that has not committed", api.SignalCancel},
		{committed, "To go back from all that has committed, and undo the rest", api.SignalRollback},
	} {
		if offer.fits {
			page.Suggest(ctx, offer.purpose, offer.signal)
		}
	}
	page.Add("\nAdd `\"app\": \"NAME\"` or `\"vm\": \"NAME\"` to the input to narrow a signal.\n")
}

// noticeBoard is the inbox.Display of a RollbackApp, which takes no decisions and has no page.
type noticeBoard struct{ status *api.WaveStatus }

func (b noticeBoard) Notice(ctx workflow.Context, format string, args ...any) {
	b.status.Notices = status.AddNotice(ctx, b.status.Notices, format, args...)
}

func (noticeBoard) Show(workflow.Context) {}
