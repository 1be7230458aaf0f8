package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

// The signals between a wave and its imports. They are not for people.
const (
	signalPermit = "wave-permit"
	signalReport = "import-report"
)

// member is an import's standing in its wave, which passes it at the start. Its JSON is stored in histories.
type member struct {
	VM     activities.Resolved    `json:"vm"`
	App    *activities.Membership `json:"app,omitempty"`
	Permit permit                 `json:"permit"`
	// Told is the last thing that the import has said it waits for.
	Told rested `json:"told,omitzero"`
	// Spent counts the approvals that were used up or withdrawn here. Setback is why the last one was, if something failed.
	Spent   int        `json:"spent,omitempty"`
	Setback *api.Error `json:"setback,omitempty"`
}

// permit admits an import to a task. One with no task takes the last one back.
type permit struct {
	// Number grows with each permit. The members of an app share that of their cutover.
	Number   int           `json:"number"`
	Task     schedule.Task `json:"task,omitempty"`
	Approval *api.Approval `json:"approval,omitempty"`
	// Spent is the member's count as the wave last heard it. An approval that crossed a later report is void.
	Spent int `json:"spent,omitempty"`
	// LastStart is the last moment for a cutover of this Downtime to begin, in a window that ends at Closes.
	LastStart time.Time     `json:"lastStart,omitzero"`
	Closes    time.Time     `json:"closes,omitzero"`
	Downtime  time.Duration `json:"downtime,omitempty"`
}

// rested says that an import has done all that a permit allowed, and what it needs next.
type rested struct {
	Permit int           `json:"permit"`
	Next   schedule.Task `json:"next"`
	Spent  int           `json:"spent,omitempty"`
}

// report is what an import tells its wave. Each one costs the wave four events, so there are few.
type report struct {
	Status api.ImportStatus `json:"status"`
	Rested rested           `json:"rested,omitzero"`
	// Running and Setback go with Rested.
	Running bool       `json:"running,omitempty"`
	Setback *api.Error `json:"setback,omitempty"`
	// Sequel marks a report from a Rollback or a Recover.
	Sequel bool `json:"sequel,omitempty"`
}

// join makes the import a member of the wave that started it.
func (r *run) join(ctx workflow.Context, m *member) {
	if parent := workflow.GetInfo(ctx).ParentWorkflowExecution; parent != nil && m != nil {
		r.Member, r.App, r.Status.Wave = &member{VM: m.VM}, m.App, parent.ID
		if m.App != nil {
			r.Status.App = m.App.Name
		}
		r.takePermit(m.Permit)
	}
}

func (r *run) listenToWave(ctx workflow.Context) {
	if r.Member == nil {
		return
	}
	r.permits = workflow.GetSignalChannelWithOptions(ctx, signalPermit, workflow.SignalChannelOptions{Description: "Sent by the import's wave."})
	workflow.Go(ctx, func(ctx workflow.Context) {
		for workflow.Await(ctx, func() bool { return r.permits.Len() > 0 }) == nil {
			r.receive(ctx)
		}
	})
}

func (r *run) receivePermits() {
	for r.permits != nil && r.permits.Len() > 0 {
		var p permit
		if r.permits.ReceiveAsync(&p) && p.Number > r.Member.Permit.Number {
			r.takePermit(p)
		}
	}
}

// takePermit turns a permit into an approval that expires when the cutover would no longer fit its window.
func (r *run) takePermit(p permit) {
	if r.stage != beforeCutover && (r.stage != cuttingOver || !r.revocable) {
		r.Member.Permit.Number = p.Number
		return
	}
	if r.Member.Permit, r.Status.Approval = p, nil; p.Approval == nil || p.Spent < r.Member.Spent {
		return
	}
	// A refresh that was timed says more about the final copy than the wave's guess. The first copy says nothing.
	if timed := r.Status.Precopy; timed != nil && timed.Copies > 1 && !p.LastStart.IsZero() {
		p.LastStart = p.LastStart.Add(-max(timed.ExpectedDowntime.Value()-p.Downtime, 0))
	}
	r.Status.Approval = new(*p.Approval)
	r.Status.Approval.Expires = earliest(p.Approval.Expires, p.LastStart)
}

// earliest ignores a zero time.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// admitted is true of an import that has no wave.
func (r *run) admitted(task schedule.Task) bool {
	return r.Member == nil || r.Member.Permit.Task == task
}

func (r *run) permitNumber() int {
	if r.Member == nil {
		return 0
	}
	return r.Member.Permit.Number
}

// awaitAdmission waits until the wave allows a precopy.
func (r *run) awaitAdmission(ctx workflow.Context) *api.Error {
	for !r.admitted(schedule.Precopy) {
		r.releaseSlots(ctx, schedule.Sample{})
		if failure := r.rest(ctx, time.Time{}, nil); failure != nil {
			return failure
		}
	}
	return nil
}

// standDown gives back a permit that the import cannot use, and tells the wave what it needs instead.
// It returns true if it did, since anything may have changed meanwhile.
func (r *run) standDown(ctx workflow.Context) bool {
	if r.Member == nil {
		return false
	}
	now := rested{Permit: r.Member.Permit.Number, Next: schedule.Cutover, Spent: r.Member.Spent}
	if r.Input.Warm && r.CopyKey == "" {
		now.Next = schedule.Precopy
	}
	if r.Member.Told == now {
		return false
	}
	news := report{Rested: now, Running: r.Running, Setback: r.Member.Setback}
	r.Member.Permit.Task, r.Member.Told, r.Member.Setback, r.Status.Approval = "", now, nil, nil
	// Continuing as new would drop a signal that is still on its way. If the wave is gone, a cancel follows.
	_ = r.tell(ctx, news).Get(ctx, nil)
	return true
}

// tell sends a report to the import's wave.
func (r *run) tell(ctx workflow.Context, news report) workflow.Future {
	news.Sequel = r.Member == nil
	news.Status = api.ImportStatus{ID: r.Status.ID, Source: api.Source{ID: r.Status.Source.ID}}.Following(r.Status)
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return workflow.SignalExternalWorkflow(ctx, r.Status.Wave, "", signalReport, news)
}
