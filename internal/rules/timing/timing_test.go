package timing_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/rules/timing"
)

func TestParseChangesOnlyWhatIsNamed(t *testing.T) {
	got, err := timing.Parse(" shutdown = 5m, idle-plan=1h,shutdown=6m,")
	require.NoError(t, err)
	want := timing.Default()
	want.Shutdown, want.IdlePlan = 6*time.Minute, time.Hour
	assert.Equal(t, want, got)
	for bad, says := range map[string]string{"shutdwon=5m": "use provider, validation", "stall=5": "positive duration", "stall=-1s": "positive duration"} {
		_, err := timing.Parse(bad)
		require.ErrorContains(t, err, says)
	}
}

// CDI has been reported to convert 230 GiB in about 30 minutes, resting at 99.9%.
func TestAStallAllowsForConversion(t *testing.T) {
	assert.Equal(t, 20*time.Minute, timing.Default().StallAfter(230<<30, 50))
	assert.Equal(t, 80*time.Minute, timing.Default().StallAfter(230<<30, 99))
}

func TestTheChartAndTheManualHaveEveryDeadline(t *testing.T) {
	_, err := timing.Parse("unknown=1s")
	require.Error(t, err)
	_, names, listed := strings.Cut(err.Error(), "use ")
	require.True(t, listed)
	for path, quote := range map[string]string{"deploy/chart/values.schema.json": `"`, "docs/worker.md": "`"} {
		text, err := os.ReadFile("../../../" + path)
		require.NoError(t, err)
		for name := range strings.SplitSeq(names, ", ") {
			assert.Contains(t, string(text), quote+name+quote, path)
		}
	}
}
