package starter

import (
	"context"
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/vmferry/vmferry/api"
)

// watchedImport is a Temporal with one open import, which takes the next of its phases at each of their times.
type watchedImport struct {
	client.Client
	began              time.Time
	times              []time.Duration
	phases             []api.Phase
	describes, queries int
}

func (w *watchedImport) step() (reached int) {
	for reached+1 < len(w.times) && time.Since(w.began) >= w.times[reached+1] {
		reached++
	}
	return reached
}

func (w *watchedImport) DescribeWorkflow(context.Context, string, string) (*client.WorkflowExecutionDescription, error) {
	w.describes++
	return &client.WorkflowExecutionDescription{RawResponse: &description{WorkflowExecutionInfo: &workflowpb.WorkflowExecutionInfo{
		Execution: &commonpb.WorkflowExecution{WorkflowId: "db", RunId: "run"}, FirstRunId: "run", Type: &commonpb.WorkflowType{Name: api.WorkflowImportVM},
		Status: enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING, HistoryLength: int64(10 + w.step()),
	}}}, nil
}

func (w *watchedImport) QueryWorkflow(context.Context, string, string, string, ...any) (converter.EncodedValue, error) {
	w.queries++
	encoded, err := json.Marshal(api.ImportStatus{ID: "db", Phase: w.phases[w.step()]})
	return jsonValue(encoded), err
}

type jsonValue []byte

func (jsonValue) HasValue() bool       { return true }
func (v jsonValue) Get(into any) error { return json.Unmarshal(v, into) }

func TestAWatchIsCheapWhileNothingChangesAndQuickInACutover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		w := &watchedImport{
			began:  time.Now(),
			times:  []time.Duration{0, day + time.Millisecond, day + time.Hour + 7*time.Millisecond},
			phases: []api.Phase{api.PhaseAwaitingCutover, api.PhaseCopying, api.PhaseSucceeded},
		}
		var late []time.Duration
		var describesInADay, queriesInADay int
		_, err := New(w).Watch(t.Context(), Run{WorkflowID: "db"}, func(status api.ImportStatus) {
			late = append(late, time.Since(w.began)-w.times[w.step()])
			if status.Phase == api.PhaseCopying {
				describesInADay, queriesInADay = w.describes, w.queries
			}
		})
		require.NoError(t, err)
		require.Len(t, late, 3)
		assert.LessOrEqual(t, late[1], 5*time.Second)
		assert.LessOrEqual(t, late[2], time.Second/2, "an hour into the copy")
		assert.Less(t, queriesInADay, 300)
		assert.Less(t, describesInADay, 18_000)
	})
}

func TestAWatchIsQuickAroundTheApprovedTime(t *testing.T) {
	at := time.Date(2027, 3, 6, 22, 0, 0, 0, time.UTC)
	wave := api.WaveStatus{Imports: []api.ImportStatus{{}, {Phase: api.PhaseAwaitingCutover, Approval: &api.Approval{At: at}}}}
	p := pace[api.WaveStatus]{time.Second, anyIsUrgent}
	for from, want := range map[time.Duration]time.Duration{-time.Minute: slowestWatch, -slowestWatch: time.Second, time.Second: time.Second, time.Hour: slowestWatch} {
		assert.Equal(t, want, p.pause(wave, at.Add(-24*time.Hour), at.Add(from)), from)
	}
}
