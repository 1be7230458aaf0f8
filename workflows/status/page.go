package status

import (
	"fmt"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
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
	p.Add(fmt.Sprintf("\n%s, send the signal `%s`:\n\n    %s --name %s \\\n      --workflow-id %s \\\n      --input '%s'\n",
		purpose, signal, command, signal, text.Terminal(text.Shell(info.WorkflowExecution.ID)), `{"by":"","ticket":""}`))
}

// AsOf heads the page of a workflow that has ended, which nothing can rewrite. id is the import's or the wave's.
func (p *Page) AsOf(ctx workflow.Context, id string) {
	p.Rows([]present.Row{{Label: "As of", Text: api.FormatTime(workflow.Now(ctx).UTC()) +
		", when this workflow ended. A rollback or another import may have followed, and this page cannot know. Before you act on it, run:"}})
	p.Add("\n    vmferry status " + text.Terminal(text.Shell(id)) + "\n\n")
}

// IfTerminated ends the page of a workflow that is open. Terminating it runs no code, so the page then stays as it is.
func (p *Page) IfTerminated(advice, command string) {
	p.Add("\nIf Temporal shows this workflow as Terminated or Timed Out, this page is out of date and no signal arrives. " + advice + ":\n\n    " + text.Terminal(command) + "\n")
}

// Publish replaces the workflow's current details.
func (p *Page) Publish(ctx workflow.Context) { workflow.SetCurrentDetails(ctx, p.markdown.String()) }
