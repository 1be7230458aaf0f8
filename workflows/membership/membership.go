// Package membership is what a wave and its imports say to each other. All of its JSON is stored in histories.
package membership

import (
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/consent"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

// The signals between a wave and its imports. They are not for people.
const (
	// SignalPermit carries a consent.Permit to an import.
	SignalPermit = "wave-permit"
	// SignalReport carries a Report to a wave.
	SignalReport = "import-report"
)

// Member is an import's place in its wave. The wave passes it at the start, and the import keeps it when it continues as new.
type Member struct {
	VM     activities.Resolved    `json:"vm"`
	App    *activities.Membership `json:"app,omitempty"`
	Permit consent.Permit         `json:"permit"`
	// LastRequest is the last one that the import has sent.
	LastRequest Request `json:"told,omitzero"`
	// Spent counts the approvals that the import has used up or had withdrawn. Setback is why the last one was spent, if something failed.
	Spent   int        `json:"spent,omitempty"`
	Setback *api.Error `json:"setback,omitempty"`
}

// Request gives back a permit under which the import can do no more, and asks for one for the next task.
type Request struct {
	Permit int           `json:"permit"`
	Next   schedule.Task `json:"next"`
	Spent  int           `json:"spent,omitempty"`
}

// Report is what an import tells its wave. Each one costs the wave four events, so there are few.
type Report struct {
	Status  api.ImportStatus `json:"status"`
	Request Request          `json:"rested,omitzero"`
	// NeedsApproval and Setback go with a Request.
	NeedsApproval bool       `json:"running,omitempty"`
	Setback       *api.Error `json:"setback,omitempty"`
	// Reopened marks a report from a Rollback or a Recover.
	Reopened bool `json:"sequel,omitempty"`
}

// Send signals the report, with a short form of the import's status, to the wave that the status names. No cancel stops it.
func (r Report) Send(ctx workflow.Context, now api.ImportStatus) workflow.Future {
	r.Status = api.ImportStatus{ID: now.ID, Source: api.Source{ID: now.Source.ID}}.Following(now)
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return workflow.SignalExternalWorkflow(ctx, now.Wave, "", SignalReport, r)
}

// AbortOutcome is the outcome of an import that went back because of another member of its app.
func AbortOutcome(app string, abort activities.Abort) (api.Phase, *api.Error) {
	if abort.Code == api.CodeCanceled {
		return api.PhaseCanceled, api.Errorf(api.CodeCanceled, "App %q was canceled.", app)
	}
	return api.PhaseFailed, api.Errorf(api.CodeAppFailed, "App %q moves as one, and its VM %q could not (%s). Fix that, and start the wave again.", app, abort.VM, abort.Code)
}
