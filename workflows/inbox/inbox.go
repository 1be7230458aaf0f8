// Package inbox takes what people send to a workflow: its input, and decisions as signals or updates.
package inbox

import (
	"encoding/json"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/workflows/step"
)

// Decision is a signal, which any client can send, and an update of the same name, which can say no.
type Decision struct {
	Name, Description string
	// IfUnreadable is the decision that the signal is taken as if its payload cannot be read.
	// A typing mistake must not let a shutdown go ahead.
	IfUnreadable string
}

// Decider is an import or a wave.
type Decider interface {
	// Consider changes nothing. It returns the change that a decision makes, or why it is refused.
	Consider(ctx workflow.Context, name string, payload json.RawMessage) (apply func(), refusal *api.Error)
	// Answer returns the status once a decision has taken effect.
	Answer(ctx workflow.Context, name string) (any, *api.Error)
}

// Display is where the outcome of a signal is seen.
type Display interface {
	Notice(ctx workflow.Context, format string, args ...any)
	Show(ctx workflow.Context)
}

// NoChange is what Consider returns for a repeat.
func NoChange() {}

// Inbox takes decisions. Signals that arrive together are taken in the order of its list.
// Temporal keeps no order between names, so the cautious ones come last and win.
type Inbox struct {
	// Deferring holds decisions back, until there is something to decide about.
	Deferring bool
	// deferred counts the updates that are held back.
	deferred int

	decider   Decider
	display   Display
	decisions []Decision
	signals   []workflow.ReceiveChannel
}

// Open begins to take decisions. ctx must not be cancelable.
func (in *Inbox) Open(ctx workflow.Context, decider Decider, display Display, decisions []Decision) error {
	in.decider, in.display, in.decisions = decider, display, decisions
	for _, d := range decisions {
		in.signals = append(in.signals, workflow.GetSignalChannelWithOptions(ctx, d.Name, workflow.SignalChannelOptions{Description: d.Description}))
		update := func(ctx workflow.Context, payload json.RawMessage) (any, error) {
			return in.update(ctx, d.Name, payload)
		}
		validate := func(ctx workflow.Context, payload json.RawMessage) error { return in.validate(ctx, d.Name, payload) }
		err := workflow.SetUpdateHandlerWithOptions(ctx, d.Name, update, workflow.UpdateHandlerOptions{Description: d.Description, Validator: validate})
		if err != nil {
			return err
		}
	}
	Whenever(ctx, in.signaled, in.Receive)
	return nil
}

// Whenever calls handle each time that condition becomes true, in the background and until ctx ends.
func Whenever(ctx workflow.Context, condition func() bool, handle func(workflow.Context)) {
	workflow.Go(ctx, func(ctx workflow.Context) {
		for {
			err := workflow.Await(ctx, condition)
			if err != nil {
				return
			}
			handle(ctx)
		}
	})
}

// CaughtUp reports whether every update that was held back has been decided.
func (in *Inbox) CaughtUp() bool { return in.deferred == 0 }

func (in *Inbox) validate(ctx workflow.Context, name string, payload json.RawMessage) error {
	if in.Deferring {
		return nil
	}
	_, refusal := in.decider.Consider(ctx, name, payload)
	return step.AsError(refusal)
}

func (in *Inbox) update(ctx workflow.Context, name string, payload json.RawMessage) (any, error) {
	// A handler's context would end with Temporal's cancel, and the workflow goes on after that.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	in.deferred++
	_ = workflow.Await(ctx, func() bool { return !in.Deferring })
	in.deferred--
	apply, refusal := in.decider.Consider(ctx, name, payload)
	if refusal != nil {
		return nil, step.AsError(refusal)
	}
	apply()
	in.display.Show(ctx)
	answer, refusal := in.decider.Answer(ctx, name)
	return answer, step.AsError(refusal)
}

func (in *Inbox) signaled() bool {
	return !in.Deferring && slices.ContainsFunc(in.signals, func(channel workflow.ReceiveChannel) bool { return channel.Len() > 0 })
}

// Receive takes the signals that have arrived. Call it before a step that one of them could forbid.
func (in *Inbox) Receive(ctx workflow.Context) {
	for i, channel := range in.signals {
		for channel.Len() > 0 {
			in.receiveOne(ctx, in.decisions[i], channel)
		}
	}
}

func (in *Inbox) receiveOne(ctx workflow.Context, d Decision, channel workflow.ReceiveChannel) {
	var payload json.RawMessage
	var apply func()
	refusal := api.Errorf(api.CodeInvalidInput, "Its payload is not JSON.")
	isJSON := channel.ReceiveAsync(&payload)
	if isJSON {
		apply, refusal = in.decider.Consider(ctx, d.Name, payload)
	}
	if refusal != nil && refusal.Code == api.CodeInvalidInput && d.IfUnreadable != "" {
		in.display.Notice(ctx, "The payload of a %s signal was ignored, and it is taken as a plain %s. %s", d.Name, d.IfUnreadable, refusal.Message)
		apply, refusal = in.decider.Consider(ctx, d.IfUnreadable, nil)
	}
	if refusal != nil {
		in.display.Notice(ctx, "A %s signal was ignored. %s", d.Name, refusal.Message)
		return
	}
	apply()
	in.display.Show(ctx)
}
