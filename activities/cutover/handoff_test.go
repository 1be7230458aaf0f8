package cutover

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheBinderIsTouchedSoonWhenIdleAndSeldomWhenBusy(t *testing.T) {
	// Each look wakes the next at once, as our own write does.
	touchesIn := func(span, look time.Duration) (at []time.Duration) {
		var pace touchPace
		start := time.Unix(0, 0)
		for now := start; now.Sub(start) < span; now = now.Add(look) {
			if pace.due(now) {
				at = append(at, now.Sub(start))
				pace.touched(now, now.Add(look))
			}
		}
		return at
	}
	const ms = time.Millisecond
	assert.Equal(t, []time.Duration{0, 300 * ms, 850 * ms, 1900 * ms}, touchesIn(3*time.Second, 50*ms))
	assert.Equal(t, []time.Duration{0, 6 * time.Second}, touchesIn(15*time.Second, 2*time.Second))
}
