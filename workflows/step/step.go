// Package step runs activities with typed arguments and results, under named policies, and puts their errors in the operator's terms.
package step

import (
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/timing"
)

// Step is an activity as a workflow uses it.
type Step[In, Out any] struct {
	Activity activities.Definition[In, Out]
	Policy   Policy
	// Code is reported when passing faults outlast the policy.
	Code api.Code
	// Summary labels the step in the Web UI.
	Summary string
	// WaitingFor goes into the status while the step runs.
	WaitingFor string
	// ActivityID is set only where another program must find the activity.
	ActivityID string

	idle bool
}

// New defines a step.
func New[In, Out any](activity activities.Definition[In, Out], policy Policy, code api.Code, summary, waitingFor string) Step[In, Out] {
	return Step[In, Out]{Activity: activity, Policy: policy, Code: code, Summary: summary, WaitingFor: waitingFor}
}

// With returns the step under another policy.
func (s Step[In, Out]) With(policy Policy) Step[In, Out] {
	s.Policy = policy
	return s
}

// Idle returns the step as a wait that may last for days with no VM down. Its activity, registered with
// an idle execution.Pulse, then sends few heartbeats, and a dead worker is noticed later.
func (s Step[In, Out]) Idle() Step[In, Out] {
	s.idle = true
	return s
}

// Runner is what a step needs of the workflow that runs it.
type Runner interface {
	Timing() timing.Timing
	// WaitFor shows what the workflow waits for.
	WaitFor(ctx workflow.Context, what string)
}

// Silent returns a Runner for a workflow whose status does not show its steps.
func Silent(t timing.Timing) Runner { return silent{t} }

type silent struct{ timing timing.Timing }

func (s silent) Timing() timing.Timing          { return s.timing }
func (silent) WaitFor(workflow.Context, string) {}

// Run shows the step in the status, runs it and returns its result.
func (s Step[In, Out]) Run(ctx workflow.Context, r Runner, in In) (out Out, failure *api.Error) {
	r.WaitFor(ctx, s.WaitingFor)
	if ctx.Err() != nil {
		return out, Canceled()
	}
	out, failure = s.Start(ctx, r, in).Get(ctx)
	// A step is not retried once it is canceled, so its last passing fault must not pass for the outcome.
	if failure != nil && ctx.Err() != nil {
		return out, Canceled()
	}
	return out, failure
}

// Do is Run for a caller that needs no result.
func (s Step[In, Out]) Do(ctx workflow.Context, r Runner, in In) *api.Error {
	_, failure := s.Run(ctx, r, in)
	return failure
}

// Start runs the step in the background, and leaves the status as it is.
func (s Step[In, Out]) Start(ctx workflow.Context, r Runner, in In) *Future[Out] {
	options := s.Policy.options(r.Timing())
	options.Summary, options.ActivityID = s.Summary, s.ActivityID
	if s.idle {
		options.HeartbeatTimeout = r.Timing().IdleHeartbeat
	}
	return &Future[Out]{workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), s.Activity.Name, in), s.Code, s.Summary}
}

// InOrder runs parts of a workflow one after another, until one fails.
func InOrder(ctx workflow.Context, parts ...func(workflow.Context) *api.Error) *api.Error {
	for _, part := range parts {
		failure := part(ctx)
		if failure != nil {
			return failure
		}
	}
	return nil
}
