package wave

import (
	"fmt"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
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
	line := string(entry.Phase)
	if entry.App != "" {
		line = "app " + entry.App + ", " + line
	}
	if entry.Progress != nil {
		line += fmt.Sprintf(", %d%% copied", entry.Progress.Percent)
	}
	if detail := cells[present.WaveColumns-1]; detail != "" {
		line += ": " + detail
	}
	row.cells, row.markdown = cells, "- **"+text.Markdown(strings.TrimSpace(entry.Source.Name))+"**: "+text.Markdown(line)+"\n"
	return row.markdown
}

// Show rewrites the current details, which the Web UI renders as Markdown.
func (v *wave) Show(ctx workflow.Context) {
	var page status.Page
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
		if v.paused || v.budget.spent {
			page.Suggest(ctx, "To go on", api.SignalResume)
		} else {
			page.Suggest(ctx, "To approve the cutovers", api.SignalCutover)
			page.Suggest(ctx, "To stop admissions", api.SignalPause)
		}
		page.Suggest(ctx, "To undo all that has not committed", api.SignalCancel)
		page.Add("\nAn input of `{\"app\": \"NAME\"}` or `{\"vm\": \"NAME\"}` narrows a signal.\n")
	}
	page.Publish(ctx)
}
