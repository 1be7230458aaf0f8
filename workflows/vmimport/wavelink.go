package vmimport

import (
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/consent"
	"github.com/vmferry/vmferry/workflows/inbox"
	"github.com/vmferry/vmferry/workflows/lock"
	"github.com/vmferry/vmferry/workflows/membership"
	"github.com/vmferry/vmferry/workflows/status"
)

// waveLink is an import's end of the signals between it and its wave.
type waveLink struct {
	// vm is the VM as the wave has found it.
	vm          activities.Resolved
	permits     workflow.ReceiveChannel
	lastRequest membership.Request
	// setback is why the cutover was put off. It goes with the next request.
	setback *api.Error
}

// listen calls onPermit whenever a permit has arrived.
func (w *waveLink) listen(ctx workflow.Context, onPermit func(workflow.Context)) {
	w.permits = workflow.GetSignalChannelWithOptions(ctx, membership.SignalPermit, workflow.SignalChannelOptions{Description: "Sent by the import's wave."})
	inbox.Whenever(ctx, func() bool { return w.permits.Len() > 0 }, onPermit)
}

// receive returns the permits that have arrived. A nil link has none.
func (w *waveLink) receive() (permits []consent.Permit) {
	for w != nil && w.permits.Len() > 0 {
		var permit consent.Permit
		readable := w.permits.ReceiveAsync(&permit)
		if readable {
			permits = append(permits, permit)
		}
	}
	return permits
}

// reportFailures sends a report to the import's wave, if it has one, at each change of phase while something has failed.
// The failure then counts against the wave's budget at once, and not only when it has been undone.
func reportFailures(tracker *status.Tracker, record *lock.Record, report membership.Report) {
	tracker.OnPhase = func(ctx workflow.Context) {
		failing := tracker.Error != nil && tracker.Error.Code != api.CodeCanceled
		if tracker.Wave != "" && record.Held && failing && !tracker.Phase.Ended() {
			report.Send(ctx, tracker.ImportStatus)
		}
	}
}
