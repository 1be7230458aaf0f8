package status

import (
	"fmt"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/internal/view/present"
	"github.com/vmferry/vmferry/internal/view/text"
)

// Page is a workflow's current details, which the Web UI renders as Markdown.
type Page struct{ markdown strings.Builder }

// Add appends Markdown as it is.
func (p *Page) Add(markdown string) { p.markdown.WriteString(markdown) }

// Rows appends labelled lines of plain text.
func (p *Page) Rows(rows []present.Row) {
	for _, row := range rows {
		p.Add("**" + row.Label + ":** " + text.Markdown(row.Text) + "  \n")
	}
}

// Suggest appends the command that sends a signal to this workflow.
func (p *Page) Suggest(ctx workflow.Context, purpose, signal string) {
	info := workflow.GetInfo(ctx)
	command := "temporal workflow signal"
	if info.Namespace != "default" {
		command += " --namespace " + text.Shell(info.Namespace)
	}
	// An indented block has no fence that an id could close.
	p.Add(fmt.Sprintf("\n%s, send the signal `%s`:\n\n    %s --name %s \\\n      --workflow-id %s\n",
		purpose, signal, command, signal, text.Terminal(text.Shell(info.WorkflowExecution.ID))))
}

// Publish replaces the workflow's current details.
func (p *Page) Publish(ctx workflow.Context) { workflow.SetCurrentDetails(ctx, p.markdown.String()) }
