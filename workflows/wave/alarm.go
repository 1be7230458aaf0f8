package wave

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/internal/rules/consent"
)

// alarm is the wave's one timer. It is kept across wakings, because each new one costs events.
type alarm struct {
	at    time.Time
	timer workflow.Future
	stop  workflow.CancelFunc
}

func (v *wave) setAlarm(ctx workflow.Context) {
	now, at := workflow.Now(ctx), consent.Earliest(v.scheduler.Wake(), v.nextExpiry())
	if window := v.status.Window; window != nil && window.Opens.After(now) {
		at = consent.Earliest(at, window.Opens)
	} else if window != nil {
		at = consent.Earliest(at, window.Closes)
	}
	if v.alarm.timer != nil && !v.alarm.timer.IsReady() {
		if at.IsZero() || !at.Before(v.alarm.at) {
			return
		}
		v.alarm.stop()
	}
	v.alarm = alarm{at: at}
	if !at.IsZero() {
		ctx, v.alarm.stop = workflow.WithCancel(ctx)
		v.alarm.timer = workflow.NewTimerWithOptions(ctx, at.Sub(now), workflow.TimerOptions{Summary: "Wait for a window or a set time"})
	}
}
