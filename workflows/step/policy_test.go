package step

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/vmferry/vmferry/internal/rules/timing"
)

func TestOnlyAStreamOutlastsMinutesWithoutTemporal(t *testing.T) {
	streaming, converging := Streaming.options(timing.Default()), Converging.options(timing.Default())
	assert.Equal(t, []time.Duration{5 * time.Minute, 20 * time.Second}, []time.Duration{streaming.HeartbeatTimeout, converging.HeartbeatTimeout})
	streaming.HeartbeatTimeout = converging.HeartbeatTimeout
	assert.Equal(t, converging, streaming)
}
