package workflows

import (
	"compress/gzip"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"github.com/vmferry/vmferry/internal/engine/engines"
	"github.com/vmferry/vmferry/internal/rules/timing"
)

func readHistory(t *testing.T, path string) *historypb.History {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	unpacked, err := gzip.NewReader(file)
	require.NoError(t, err)
	history, err := client.HistoryFromJSON(unpacked, client.HistoryJSONOptions{})
	require.NoError(t, err)
	return history
}

// replay uses other deadlines and settings than the worker that recorded, as an upgraded worker may.
func replay(history *historypb.History) error {
	replayer := worker.NewWorkflowReplayer()
	Register(replayer, timing.Default(), false, engines.All)
	return replayer.ReplayWorkflowHistory(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history)
}

// If this fails, an import that is running would stick after an upgrade. Guard the
// change with workflow.GetVersion, and never record a history again to make it pass.
func TestRecordedHistoriesReplay(t *testing.T) {
	paths, err := filepath.Glob("testdata/histories/*/*.json.gz")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(path, func(t *testing.T) { require.NoError(t, replay(readHistory(t, path))) })
	}
}

func TestReplayNoticesAChangedStep(t *testing.T) {
	history := readHistory(t, "testdata/histories/v1/cold.json.gz")
	for _, event := range history.GetEvents() {
		if step := event.GetActivityTaskScheduledEventAttributes().GetActivityType(); step.GetName() == "Recheck" {
			step.Name = "RequestShutdown"
		}
	}
	require.ErrorContains(t, replay(history), "nondeterministic")
}
