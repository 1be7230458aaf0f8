// Package inbox takes what people send to a workflow: its input, and decisions as signals or updates.
package inbox

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/workflows/step"
	"github.com/vmferry/vmferry/workflows/version"
)

// Decision is a signal, which any client can send, and an update of the same name, which can say no.
type Decision struct {
	Name, Description string
	// IfUnreadable is the decision that the signal is taken as if its payload cannot be read, or names a VM, an app or a time that will not do.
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
	// ReadElsewhere names the signals that other parts of the workflow read. Any other that is no decision gets a notice.
	ReadElsewhere []string
	// Offered names the decisions that such a notice suggests. Nil means all.
	Offered []string

	// deferred counts the updates that are held back.
	deferred     int
	mistakesHold version.Change

	decider   Decider
	display   Display
	decisions []Decision
	signals   []workflow.ReceiveChannel
}

// Open begins to take decisions. ctx must not be cancelable.
func (in *Inbox) Open(ctx workflow.Context, decider Decider, display Display, decisions []Decision) error {
	in.decider, in.display, in.decisions = decider, display, decisions
	in.mistakesHold.ID = "mistakes-hold"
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
	err := in.refuseApprove(ctx)
	Whenever(ctx, func() bool { return in.signaled(ctx) }, in.Receive)
	return err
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

func (in *Inbox) signaled(ctx workflow.Context) bool {
	waiting := func(channel workflow.ReceiveChannel) bool { return channel.Len() > 0 }
	return !in.Deferring && (slices.ContainsFunc(in.signals, waiting) || len(in.unknownSignals(ctx)) > 0)
}

// Has reports whether a decision's signal has arrived, and has not been taken yet.
func (in *Inbox) Has(name string) bool {
	return slices.ContainsFunc(in.signals, func(channel workflow.ReceiveChannel) bool { return channel.Name() == name && channel.Len() > 0 })
}

// Receive takes the signals that have arrived. Call it before a step that one of them could forbid.
func (in *Inbox) Receive(ctx workflow.Context) {
	for i, channel := range in.signals {
		for channel.Len() > 0 {
			in.receiveOne(ctx, in.decisions[i], channel)
			in.display.Show(ctx)
		}
	}
	in.receiveUnknown(ctx)
}

func (in *Inbox) receiveOne(ctx workflow.Context, d Decision, channel workflow.ReceiveChannel) {
	var payload json.RawMessage
	var apply func()
	refusal := api.Errorf(api.CodeInvalidInput, "Its payload is not JSON.")
	isJSON := channel.ReceiveAsync(&payload)
	if isJSON {
		apply, refusal = in.decider.Consider(ctx, d.Name, payload)
	}
	if d.IfUnreadable != "" && in.isMistake(ctx, refusal) {
		in.display.Notice(ctx, "The payload of a %s signal was ignored, and it is taken as a plain %s. %s", d.Name, d.IfUnreadable, refusal.Message)
		reason := fmt.Sprintf("a %s signal had a mistake. %.200s", d.Name, strings.TrimSuffix(refusal.Message, "."))
		//workflowcheck:ignore encoding/json only caches what it learns of types
		payload, _ = json.Marshal(api.Decision{Reason: reason}) // strings can always be encoded
		apply, refusal = in.decider.Consider(ctx, d.IfUnreadable, payload)
	}
	if refusal != nil {
		in.display.Notice(ctx, "A %s signal was ignored. %s", d.Name, refusal.Message)
		return
	}
	apply()
}

// isMistake is true of a refusal that is the payload's fault. api.CodeRefused is for a decision that does not fit the workflow's state.
func (in *Inbox) isMistake(ctx workflow.Context, refusal *api.Error) bool {
	return refusal != nil && refusal.Code != api.CodeRefused && (refusal.Code == api.CodeInvalidInput || in.mistakesHold.Applies(ctx))
}
