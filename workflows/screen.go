package workflows

import (
	"fmt"
	"strings"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/present"
	"github.com/vmferry/vmferry/internal/view/text"
)

func (r *run) index(ctx workflow.Context) {
	r.settings.index(ctx, r.Status.Phase, r.Input.Source, r.Input.Namespace, r.Status.Wave)
}

// index publishes the search attributes. An unregistered one would fail the workflow task for ever.
func (s settings) index(ctx workflow.Context, phase api.Phase, source, namespace, wave string) {
	if !s.Searchable {
		return
	}
	var updates []temporal.SearchAttributeUpdate
	set := func(name, value string) {
		if value != "" {
			updates = append(updates, temporal.NewSearchAttributeKeyKeyword(name).ValueSet(value))
		}
	}
	set(api.AttributePhase, string(phase))
	set(api.AttributeSource, source)
	set(api.AttributeNamespace, namespace)
	set(api.AttributeWave, wave)
	if err := workflow.UpsertTypedSearchAttributes(ctx, updates...); err != nil {
		workflow.GetLogger(ctx).Warn("Search attributes were not published", "error", err)
	}
}

// show rewrites the current details, which the Web UI renders as Markdown. It adds nothing to the history.
func (r *run) show(ctx workflow.Context) {
	var page strings.Builder
	writeRows(&page, present.Rows(r.Status, workflow.Now(ctx), false))
	offer := func(purpose, signal string) { offer(ctx, &page, purpose, signal) }
	switch {
	case r.stage == beforeCutover && r.Member != nil:
		page.WriteString("\nIts wave, " + text.Markdown(r.Status.Wave) + ", takes the approval of the cutover.\n")
	case r.stage == beforeCutover && r.Status.Approval == nil && r.Running:
		offer("To shut the source down and cut over", api.SignalCutover)
	case r.stage == beforeCutover && r.Status.Approval != nil:
		offer("To take the approval back", api.SignalWithdraw)
	case r.stage == committed && r.started && r.Status.Error != nil && r.Status.Error.Code.Acceptable():
		offer("To keep the target as it is", api.SignalAccept)
	}
	if r.stage < committed {
		offer("To undo the import", api.SignalCancel)
	} else if r.stage == committed {
		offer("To go back to the source", api.SignalRollback)
	}
	workflow.SetCurrentDetails(ctx, page.String())
}

func writeRows(page *strings.Builder, rows []present.Row) {
	for _, row := range rows {
		page.WriteString("**" + row.Label + ":** " + text.Markdown(row.Text) + "  \n")
	}
}

func offer(ctx workflow.Context, page *strings.Builder, purpose, signal string) {
	info := workflow.GetInfo(ctx)
	command := "temporal workflow signal"
	if info.Namespace != "default" {
		command += " --namespace " + text.Shell(info.Namespace)
	}
	// An indented block has no fence that an id could close.
	fmt.Fprintf(page, "\n%s, send the signal `%s`:\n\n    %s --name %s \\\n      --workflow-id %s\n",
		purpose, signal, command, signal, text.Terminal(text.Shell(info.WorkflowExecution.ID)))
}
