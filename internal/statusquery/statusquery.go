// Package statusquery saves the status queries of those who follow workflows. Temporal Cloud bills each query and no description,
// and a workflow's status changes only when its history grows, which a description shows.
package statusquery

import (
	"context"
	"maps"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/vmferry/vmferry/api"
)

// maxAge is how long an answer is kept. Asking again then shows whether a worker is still there.
const maxAge = 5 * time.Minute

// Memory keeps the last status of each workflow. The zero value is ready for use.
type Memory struct {
	mu      sync.Mutex
	answers map[string]answer
	sweptAt time.Time
}

// position is how far a workflow's history has come.
type position struct {
	runID  string
	events int64
}

type answer struct {
	position
	value converter.EncodedValue
	at    time.Time
}

// Client returns temporal with one change: a status query that follows a description of its
// workflow is answered from memory if the history has not grown.
func (m *Memory) Client(temporal client.Client) client.Client {
	return &remembering{Client: temporal, memory: m}
}

func (m *Memory) recall(id string, at position) converter.EncodedValue {
	m.mu.Lock()
	defer m.mu.Unlock()
	if known := m.answers[id]; known.position == at && time.Since(known.at) < maxAge {
		return known.value
	}
	return nil
}

func (m *Memory) keep(id string, a answer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.answers == nil {
		m.answers = map[string]answer{}
	}
	if time.Since(m.sweptAt) > maxAge {
		maps.DeleteFunc(m.answers, func(_ string, old answer) bool { return time.Since(old.at) > maxAge })
		m.sweptAt = time.Now()
	}
	m.answers[id] = a
}

type remembering struct {
	client.Client
	memory *Memory
	// described has a position for each workflow that has been described, and not queried since.
	described sync.Map
}

func (r *remembering) DescribeWorkflow(ctx context.Context, id, runID string) (*client.WorkflowExecutionDescription, error) {
	d, err := r.Client.DescribeWorkflow(ctx, id, runID)
	if err != nil {
		r.described.Delete(id)
		return d, err
	}
	info := d.RawResponse.GetWorkflowExecutionInfo()
	r.described.Store(id, position{info.GetExecution().GetRunId(), info.GetHistoryLength()})
	return d, nil
}

func (r *remembering) QueryWorkflow(ctx context.Context, id, runID, query string, args ...any) (converter.EncodedValue, error) {
	stored, _ := r.described.LoadAndDelete(id)
	at, described := stored.(position)
	if !described || query != api.QueryStatus || runID != "" && runID != at.runID {
		return r.Client.QueryWorkflow(ctx, id, runID, query, args...)
	}
	if known := r.memory.recall(id, at); known != nil {
		return known, nil
	}
	value, err := r.Client.QueryWorkflow(ctx, id, runID, query, args...)
	if err == nil {
		r.memory.keep(id, answer{at, value, time.Now()})
	}
	return value, err
}
