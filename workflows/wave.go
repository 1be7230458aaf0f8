package workflows

import (
	"encoding/json"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/timing"
	"github.com/vmferry/vmferry/internal/wave/calendar"
	"github.com/vmferry/vmferry/internal/wave/schedule"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
)

// wave is one execution of Wave. It never continues as new, which would end its children;
// instead its size is bounded, and it spends about twenty events on each VM.
type wave struct {
	inbox
	timing   timing.Timing
	settings settings
	doc      api.Wave
	status   api.WaveStatus
	// imports are in the scheduler's order, as are status.Imports.
	imports   []*waveImport
	groups    []*waveGroup
	scheduler *schedule.Scheduler
	calendar  calendar.Calendar
	permits   int

	hold
	cancel *api.Decision
	budget budget
	// stirred is set when a decision may have changed what can be admitted.
	stirred bool

	reports workflow.ReceiveChannel
	alarm   alarm
	news    news
	// errands are the rollbacks and aborts that the wave must not end before.
	errands []workflow.Future
	page    page
	herald  herald
	// asked is true while the webhooks have been told that approval is needed.
	asked bool
}

// hold is what people have said against admissions, of a wave or of one group.
type hold struct {
	paused bool
	// until is the end of a deferral.
	until time.Time
}

// waveGroup is an app, or a VM on its own.
type waveGroup struct {
	hold
	index   int
	imports []*waveImport
	// cutover is the permit that its imports are working under, if any.
	cutover *permit
	// revoked is true if that has been taken back, and aborted if the app's record has been told to go back.
	revoked, aborted bool
	// rollback stands until the group is back. nudged is true once its imports have been told again, after their commit.
	rollback *api.Decision
	nudged   bool
	// comebacks counts the cutovers that did not begin.
	comebacks int
}

// waveImport is one VM of a wave.
type waveImport struct {
	wavefile.Member
	index    int
	group    *waveGroup
	entry    *api.ImportStatus
	standing member
	child    workflow.ChildWorkflowFuture
	ended    bool
	// setback is why its last cutover was put off, until that is approved again.
	setback *api.Error
	// rival is what the survey said of another import of the VM.
	rival    string
	approval *api.Approval
	// needsApproval is false for a source that is off.
	needsApproval bool
	// canceled is true once the wave has told it so. verdict is then its outcome, if it is the wave that gave up on it.
	canceled bool
	verdict  *api.Error
}

// wave is the Wave workflow.
func (w definitions) wave(root workflow.Context, input json.RawMessage) (api.WaveStatus, error) {
	// Temporal's cancel is taken as ours: each import is told, and the wave waits until all are undone.
	ctx, _ := workflow.NewDisconnectedContext(root)
	v, err := w.newWave(ctx)
	if err != nil {
		return api.WaveStatus{}, err
	}
	failure := v.survey(root, input)
	if v.waiting = false; failure != nil {
		return v.end(ctx, failure)
	}
	// Decisions that came during the survey count before anything is admitted.
	if err := workflow.Await(ctx, func() bool { return v.held == 0 }); err != nil {
		return v.status, err
	}
	for {
		v.receive(ctx)
		if root.Err() != nil && v.cancel == nil {
			v.cancelAll(ctx, api.Decision{Reason: "Temporal canceled the wave"})
		}
		v.collect(ctx)
		v.chargeBudget(ctx)
		v.pursueRollbacks(ctx)
		v.admit(ctx)
		v.describe(ctx)
		if v.stirred = false; v.finished() {
			return v.end(ctx, nil)
		}
		v.announceWait(ctx)
		v.setAlarm(ctx)
		v.askForNews(ctx)
		if err := workflow.Await(ctx, func() bool { return v.stirred || v.hasMail() || root.Err() != nil && v.cancel == nil }); err != nil {
			return v.status, err
		}
	}
}

func (w definitions) newWave(ctx workflow.Context) (*wave, error) {
	v := &wave{timing: w.Timing, inbox: inbox{waiting: true}, status: api.WaveStatus{
		ID: workflow.GetInfo(ctx).WorkflowExecution.ID, Phase: api.PhasePreflight, WaitingFor: "the checks of its VMs", Imports: []api.ImportStatus{},
	}}
	v.reports = workflow.GetSignalChannelWithOptions(ctx, signalReport, workflow.SignalChannelOptions{Description: "Sent by the wave's imports."})
	err := workflow.SetQueryHandlerWithOptions(ctx, api.QueryStatus, func() (api.WaveStatus, error) { return v.status, nil },
		workflow.QueryHandlerOptions{Description: "The wave's phase, and each VM's."})
	if err == nil {
		v.settings, err = w.noteSettings(ctx)
	}
	if err == nil {
		err = v.open(ctx, v, waveDecisions)
	}
	return v, err
}

func (v *wave) finished() bool {
	return !slices.ContainsFunc(v.imports, func(m *waveImport) bool { return !m.ended }) && len(v.errands) == 0
}

// end closes the workflow as Completed, Canceled or Failed, with the status attached in each case.
func (v *wave) end(ctx workflow.Context, failure *api.Error) (api.WaveStatus, error) {
	s := &v.status
	s.WaitingFor, s.Window = "", nil
	phase := v.outcome(failure)
	v.enter(ctx, phase)
	v.show(ctx)
	detail := s.Message
	if s.Error != nil {
		detail = s.Error.Brief().Message
	}
	v.announce(ctx, api.EventWaveEnded, "ended %s. %s", phase, detail)
	v.herald.finish(ctx)
	// An update that was accepted is owed its answer.
	_ = workflow.Await(ctx, func() bool { return workflow.AllHandlersFinished(ctx) })
	return *s, closingError(phase, s.Error, *s)
}

// alarm is the wave's one timer. It is kept across wakings, because each new one costs events.
type alarm struct {
	at    time.Time
	timer workflow.Future
	stop  workflow.CancelFunc
}

func (v *wave) setAlarm(ctx workflow.Context) {
	now, at := workflow.Now(ctx), v.scheduler.Wake()
	if window := v.status.Window; window != nil && window.Opens.After(now) {
		at = earliest(at, window.Opens)
	} else if window != nil {
		at = earliest(at, window.Closes)
	}
	if v.alarm.timer != nil && !v.alarm.timer.IsReady() {
		if at.IsZero() || !at.Before(v.alarm.at) {
			return
		}
		v.alarm.stop()
	}
	if v.alarm = (alarm{at: at}); !at.IsZero() {
		ctx, v.alarm.stop = workflow.WithCancel(ctx)
		v.alarm.timer = workflow.NewTimerWithOptions(ctx, at.Sub(now), workflow.TimerOptions{Summary: "Wait for a window or a set time"})
	}
}

// lateStart is how long after its scheduled time a wave with no windows may still begin by itself.
const lateStart = 15 * time.Minute

// holdIfLate pauses a scheduled wave that no worker took up in time. Without windows nothing else would keep it out of the working day.
func (v *wave) holdIfLate(ctx workflow.Context) {
	due, scheduled := workflow.GetTypedSearchAttributes(ctx).GetTime(temporal.NewSearchAttributeKeyTime("TemporalScheduledStartTime"))
	if scheduled && len(v.doc.Windows) == 0 && workflow.Now(ctx).Sub(due) > lateStart {
		v.paused = true
		v.notice(ctx, "The wave was due at %s and has no windows, so it starts paused.", api.FormatTime(due))
	}
}
