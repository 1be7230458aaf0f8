package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/timing"
)

// state is what an import carries into its next run when it continues as new.
// Its JSON is stored in histories.
type state struct {
	Input  api.ImportInput  `json:"input"`
	Ref    activities.Ref   `json:"ref"`
	Status api.ImportStatus `json:"status"`
	// Running is the source's power when it was last checked.
	Running  bool   `json:"running,omitempty"`
	Provider string `json:"provider,omitempty"`
	// Attempt numbers the Plans. CopyKey is empty unless the latest one is ready.
	Attempt  int    `json:"attempt,omitempty"`
	CopyKey  string `json:"planKey,omitempty"`
	Failures int    `json:"failures,omitempty"`
	// Turn numbers the claims for slots.
	Turn int `json:"turn,omitempty"`
	// Asked is true while the webhooks have been told that approval is needed.
	Asked bool `json:"asked,omitempty"`
	// Member is set if a wave admits the import to its work, and App if it moves with others.
	Member *member                `json:"member,omitempty"`
	App    *activities.Membership `json:"app,omitempty"`
}

// settings are those of the worker's that steer a run, and not only the lengths
// of its timeouts. Workers may disagree, so the first one's are kept for replay.
type settings struct {
	Searchable bool          `json:"searchable"`
	IdlePlan   time.Duration `json:"idlePlan"`
}

// stage says which decisions an import can still take.
type stage int

const (
	beforeCutover stage = iota
	cuttingOver
	// committed begins when the commit is attempted, because from then on it may have landed.
	committed
	goingBack
	closing
)

// run is one execution of ImportVM, Rollback or Recover.
type run struct {
	state
	timing   timing.Timing
	settings settings
	stage    stage
	// held is true once the record is known to be ours.
	held bool
	// started is true once the target has been told to run.
	started bool
	inbox   inbox
	permits workflow.ReceiveChannel
	// claimed is true while the ledger may hold a claim of this run's.
	claimed bool
	slots   activities.Slots
	// firstStopBy is when the consent to its app's first shutdown ends, if it does.
	firstStopBy time.Time
	// cutoverBegun is true once the webhooks have been told so.
	cutoverBegun                        bool
	herald                              herald
	triedAfterStart, triedAppAfterStart bool
	// revocable is true while a cutover has begun whose approval can still be taken back.
	revocable bool
	// releasing is the last release of a claim.
	releasing workflow.Future

	cancel, rollback, accept *api.Decision
	// appRollback is set once the import's app is known to be going back, after which it has no choice.
	appRollback *api.Decision
	// rollbackRefusal says why the last rollback could not begin.
	rollbackRefusal *api.Error
	// interrupt ends the waits that a decision has made pointless.
	interrupt workflow.CancelFunc
}

// newRun answers queries, signals and updates from the first moment. ctx must not be cancelable.
func (w definitions) newRun(ctx workflow.Context) (*run, error) {
	info := workflow.GetInfo(ctx)
	r := &run{timing: w.Timing, interrupt: func() {}}
	r.Ref.Run, r.Status.ID, r.Status.Phase = info.FirstRunID, info.WorkflowExecution.ID, api.PhasePreflight
	if err := workflow.SetQueryHandlerWithOptions(ctx, api.QueryStatus, func() (api.ImportStatus, error) { return r.Status, nil },
		workflow.QueryHandlerOptions{Description: "The import's phase, progress, and what it waits for."}); err != nil {
		return nil, err
	}
	var err error
	r.settings, err = w.noteSettings(ctx)
	return r, err
}

func (w definitions) noteSettings(ctx workflow.Context) (noted settings, err error) {
	err = workflow.SideEffectWithOptions(ctx, workflow.SideEffectOptions{Summary: "Note the worker's settings"}, func(workflow.Context) any {
		return settings{Searchable: w.SearchAttributes, IdlePlan: w.Timing.IdlePlan}
	}).Get(&noted)
	return noted, err
}

// do runs a step, and shows it in the status meanwhile.
func (r *run) do(ctx workflow.Context, s step, argument, result any) *api.Error {
	r.waitFor(ctx, s.waitingFor)
	return execute(ctx, r.timing, s, argument, result)
}

// insist runs a step that must not fail, and returns when it has succeeded or ctx is canceled.
// Meanwhile a failure holds the import as NeedsAttention. situation tells the operator which copy runs.
func (r *run) insist(ctx workflow.Context, s step, argument, result any, situation string) {
	phase, cause := r.Status.Phase, r.Status.Error
	for failure := r.do(ctx, s, argument, result); failure != nil && ctx.Err() == nil; failure = r.do(ctx, s.with(relentless), argument, result) {
		r.needAttention(ctx, failure, situation+" vmferry keeps trying.")
	}
	r.Status.Error = cause
	r.enter(ctx, phase)
}

func (r *run) needAttention(ctx workflow.Context, failure *api.Error, situation string) {
	r.Status.Error = &api.Error{Code: failure.Code, Message: failure.Message + " " + situation}
	workflow.GetLogger(ctx).Error("The import needs attention", "code", failure.Code, "message", r.Status.Error.Message)
	r.enter(ctx, api.PhaseNeedsAttention)
	r.announce(ctx, api.EventAttentionNeeded, "needs attention. %s", r.Status.Error.Brief().Error())
}

// enter moves to a phase.
func (r *run) enter(ctx workflow.Context, phase api.Phase) {
	if r.Status.Phase != phase {
		r.Status.Phase = phase
		workflow.GetLogger(ctx).Info("Import phase", "phase", phase)
		r.index(ctx)
		// A failure counts against the wave's budget now, and not when it has been undone.
		if r.Status.Wave != "" && r.held && !phase.Ended() && r.Status.Error != nil && r.Status.Error.Code != api.CodeCanceled {
			r.tell(ctx, report{})
		}
	}
	r.show(ctx)
}

func (r *run) waitFor(ctx workflow.Context, what string) {
	r.Status.WaitingFor = what
	r.show(ctx)
}

func (r *run) notice(ctx workflow.Context, format string, args ...any) {
	r.Status.Notices = noted(ctx, r.Status.Notices, format, args...)
	r.show(ctx)
}

// learn takes from a record's status what the record knows better.
func (r *run) learn(from api.ImportStatus) {
	s := &r.Status
	s.Source, s.Target, s.Active, s.Engine = from.Source, from.Target, from.Active, from.Engine
	s.EngineReason, s.Checksums = from.EngineReason, from.Checksums
	s.NotCarriedOver, s.Warnings = from.NotCarriedOver, from.Warnings
}

// end sets the outcome. situation says which copy runs.
func (r *run) end(ctx workflow.Context, phase api.Phase, cause *api.Error, situation string) {
	r.stage, r.Status.Error = closing, nil
	if cause != nil {
		r.Status.Error = &api.Error{Code: cause.Code, Message: cause.Message + " " + situation}
	} else {
		r.Status.Message = situation
	}
	if r.held {
		r.insist(ctx, stepClose, activities.CloseInput{Ref: r.Ref, Outcome: phase, Error: r.Status.Error, Accepted: r.accept}, nil, situation)
	}
	r.receive(ctx)
	r.Status.WaitingFor = ""
	r.enter(ctx, phase)
	r.announceEnd(ctx)
}

// result closes the workflow as Completed, Canceled or Failed, with the status attached in each case.
func (r *run) result() (api.ImportStatus, error) {
	return r.Status, closingError(r.Status.Phase, r.Status.Error, r.Status)
}

func closingError(phase api.Phase, cause *api.Error, status any) error {
	switch {
	case phase == api.PhaseSucceeded:
		return nil
	case phase == api.PhaseCanceled || cause == nil:
		return temporal.NewCanceledError(status)
	default:
		return temporal.NewNonRetryableApplicationError(cause.Message, string(cause.Code), nil, status)
	}
}
