package inbox

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/workflows/step"
)

// approve is the command's name for api.SignalCutover, and so the likeliest mistake.
const approve = "approve"

// synonyms are what people send when they mean a signal. The first row that fits, and whose signal the workflow takes, is suggested.
var synonyms = []struct {
	signal string
	words  []string
}{
	{api.SignalCutover, []string{approve, "approved", "approval", "go", "proceed", "migrate", "confirm"}},
	{api.SignalPause, []string{"hold", "stop", "wait", "suspend"}},
	{api.SignalDefer, []string{"postpone", "delay"}},
	{api.SignalWithdraw, []string{"revoke", "unapprove", "reject", "deny", "hold", "stop", "wait", "pause", "defer", "postpone", "delay"}},
	{api.SignalCancel, []string{"abort", "undo", "terminate", "stop"}},
	{api.SignalRollback, []string{"revert", "restore", "undo"}},
	{api.SignalResume, []string{"unpause", "continue"}},
}

// unknownSignals returns the names of the signals that have arrived and that nothing in the workflow reads.
func (in *Inbox) unknownSignals(ctx workflow.Context) []string {
	//workflowcheck:ignore the names are sorted
	names := slices.DeleteFunc(workflow.GetUnhandledSignalNames(ctx), func(name string) bool {
		// Asking for the channel of a name that the SDK reserves would panic.
		return slices.Contains(in.ReadElsewhere, name) || strings.HasPrefix(name, "__temporal_") ||
			slices.ContainsFunc(in.decisions, func(d Decision) bool { return d.Name == name })
	})
	slices.Sort(names)
	return names
}

func (in *Inbox) receiveUnknown(ctx workflow.Context) {
	for _, name := range in.unknownSignals(ctx) {
		channel := workflow.GetSignalChannelWithOptions(ctx, name, workflow.SignalChannelOptions{Description: "Sent by mistake. It does nothing."})
		for channel.Len() > 0 {
			channel.ReceiveAsync(nil)
		}
		in.display.Notice(ctx, "The signal %.60q was ignored, because the workflow has none of that name. %s", name, in.advice(name))
		in.display.Show(ctx)
	}
}

// refuseApprove answers the update approve. The SDK itself refuses other unknown updates, with a list of the known ones.
func (in *Inbox) refuseApprove(ctx workflow.Context) error {
	refuse := func(workflow.Context, json.RawMessage) error {
		return step.AsError(api.Errorf(api.CodeInvalidInput, "The workflow has no update %q. %s", approve, in.advice(approve)))
	}
	return workflow.SetUpdateHandlerWithOptions(ctx, approve, refuse, workflow.UpdateHandlerOptions{Description: "Always refused: its name is cutover.", Validator: refuse})
}

// advice names the signal that was probably meant, or else all that are of use.
func (in *Inbox) advice(sent string) string {
	offered := in.Offered
	if offered == nil {
		for _, d := range in.decisions {
			offered = append(offered, d.Name)
		}
	}
	if len(offered) == 0 {
		return "It takes no signals."
	}
	if signal := meant(sent, offered); signal != "" {
		return fmt.Sprintf("Send %s, if that was meant.", signal)
	}
	return "It takes: " + strings.Join(offered, ", ") + "."
}

func meant(sent string, offered []string) string {
	// No two signals begin with the same four letters, so those tell a name that is misspelt further on.
	const telling = 4
	word := strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(sent))
	for _, signal := range offered {
		if strings.HasPrefix(word, signal[:telling]) {
			return signal
		}
	}
	for _, row := range synonyms {
		if slices.Contains(row.words, word) && slices.Contains(offered, row.signal) {
			return row.signal
		}
	}
	return ""
}
