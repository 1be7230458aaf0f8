package workflows

import (
	"encoding/json"
	"fmt"
	"slices"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
)

const maxNotices = 10

// decision is a signal, which any client can send, and an update of the same name, which can say no.
type decision struct {
	name, description string
	// instead is what the signal is taken as if its payload cannot be read.
	// A typing mistake must not let a shutdown go ahead.
	instead string
}

// decider is an import or a wave.
type decider interface {
	// consider changes nothing. It returns the change that a decision makes, or why it is refused.
	consider(ctx workflow.Context, name string, payload json.RawMessage) (func(), *api.Error)
	// answer returns the status once a decision has taken effect.
	answer(ctx workflow.Context, name string) (any, *api.Error)
	notice(ctx workflow.Context, format string, args ...any)
	show(ctx workflow.Context)
}

// inbox takes decisions. Signals that arrive together are taken in the order of its list.
// Temporal keeps no order between names, so the cautious ones come last and win.
type inbox struct {
	decider   decider
	decisions []decision
	signals   []workflow.ReceiveChannel
	// waiting holds decisions back until there is something to decide about. held counts the updates that it holds.
	waiting bool
	held    int
}

func (in *inbox) open(ctx workflow.Context, by decider, decisions []decision) error {
	in.decider, in.decisions = by, decisions
	for _, d := range decisions {
		in.signals = append(in.signals, workflow.GetSignalChannelWithOptions(ctx, d.name, workflow.SignalChannelOptions{Description: d.description}))
		err := workflow.SetUpdateHandlerWithOptions(ctx, d.name, func(ctx workflow.Context, payload json.RawMessage) (any, error) {
			// A handler's context would end with Temporal's cancel, and the workflow goes on after that.
			ctx, _ = workflow.NewDisconnectedContext(ctx)
			in.held++
			_ = workflow.Await(ctx, func() bool { return !in.waiting })
			in.held--
			apply, refusal := by.consider(ctx, d.name, payload)
			if refusal != nil {
				return nil, refuse(refusal)
			}
			apply()
			by.show(ctx)
			status, refusal := by.answer(ctx, d.name)
			return status, refuse(refusal)
		}, workflow.UpdateHandlerOptions{Description: d.description, Validator: func(ctx workflow.Context, payload json.RawMessage) error {
			if in.waiting {
				return nil
			}
			_, refusal := by.consider(ctx, d.name, payload)
			return refuse(refusal)
		}})
		if err != nil {
			return err
		}
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		for workflow.Await(ctx, in.signaled) == nil {
			in.receive(ctx)
		}
	})
	return nil
}

func refuse(refusal *api.Error) error {
	if refusal == nil {
		return nil
	}
	return temporal.NewNonRetryableApplicationError(refusal.Message, string(refusal.Code), nil)
}

func (in *inbox) signaled() bool {
	return !in.waiting && slices.ContainsFunc(in.signals, func(channel workflow.ReceiveChannel) bool { return channel.Len() > 0 })
}

// receive takes the signals that have arrived. Call it before a step that one of them could forbid.
func (in *inbox) receive(ctx workflow.Context) {
	for i, channel := range in.signals {
		for d := in.decisions[i]; channel.Len() > 0; {
			var payload json.RawMessage
			var apply func()
			refusal := api.Errorf(api.CodeInvalidInput, "Its payload is not JSON.")
			if channel.ReceiveAsync(&payload) {
				apply, refusal = in.decider.consider(ctx, d.name, payload)
			}
			if refusal != nil && refusal.Code == api.CodeInvalidInput && d.instead != "" {
				in.decider.notice(ctx, "The payload of a %s signal was ignored, and it is taken as a plain %s. %s", d.name, d.instead, refusal.Message)
				apply, refusal = in.decider.consider(ctx, d.instead, nil)
			}
			if refusal != nil {
				in.decider.notice(ctx, "A %s signal was ignored. %s", d.name, refusal.Message)
				continue
			}
			apply()
			in.decider.show(ctx)
		}
	}
}

// noted returns the latest notices with one more.
func noted(ctx workflow.Context, notices []api.Notice, format string, args ...any) []api.Notice {
	notice := api.Notice{At: workflow.Now(ctx).UTC(), Message: fmt.Sprintf(format, args...)}
	workflow.GetLogger(ctx).Info("Notice", "message", notice.Message)
	return append(slices.Clone(notices[max(0, len(notices)+1-maxNotices):]), notice)
}

func noChange() {}

// attribution is " by alice (CHG-1): reason", with whichever parts are given.
func attribution(d api.Decision) (text string) {
	if d.By != "" {
		text += " by " + d.By
	}
	if d.Ticket != "" {
		text += fmt.Sprintf(" (%s)", d.Ticket)
	}
	if d.Reason != "" {
		text += ": " + d.Reason
	}
	return text
}
