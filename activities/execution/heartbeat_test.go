package execution

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/vmferry/vmferry/internal/rules/timing"
)

func TestAnIdleWaitBeatsSeldomAndStillHearsOfACancel(t *testing.T) {
	const day = 24 * time.Hour
	defaults := timing.Default()
	for name, c := range map[string]struct {
		pulse   Pulse
		timeout time.Duration
		// beats are those of a day, after which the wait is canceled. It must hear of that within heard.
		beats int
		heard time.Duration
	}{
		"at work":                     {Brisk, defaults.Heartbeat, 86_400, time.Second},
		"a direct copy":               {Brisk, defaults.CopyHeartbeat, 86_400, time.Second},
		"idle":                        {Idle, defaults.IdleHeartbeat, 1067, defaults.IdleHeartbeat / 2},
		"idle until canceled":         {IdleUntilCanceled, defaults.IdleHeartbeat, 1067, 3 * time.Second},
		"begun by an earlier release": {IdleUntilCanceled, defaults.Heartbeat, 86_400, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, stop := context.WithCancel(t.Context())
				canceledAt, beats := time.Now().Add(day+time.Millisecond), 0
				wanted := func() bool { return time.Now().Before(canceledAt) }
				heart{timing: defaults, pulse: c.pulse, timeout: c.timeout, wanted: wanted, beat: func() {
					if wanted() {
						beats++
					} else {
						stop()
					}
				}}.run(ctx)
				assert.Equal(t, c.beats, beats)
				assert.LessOrEqual(t, time.Since(canceledAt), c.heard)
			})
		})
	}
}
