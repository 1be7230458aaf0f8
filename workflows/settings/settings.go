// Package settings holds what a worker tells its workflows.
package settings

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/internal/rules/timing"
)

// Worker is one worker's settings.
type Worker struct {
	// Timing sets the lengths of timeouts, which replay does not compare.
	Timing timing.Timing
	// SearchAttributes is true when the Temporal namespace has vmferry's. Workflows read it through Record.
	SearchAttributes bool
	Engines          engine.Set
}

// Recorded are the settings that change what a workflow does, and not only the lengths of its timeouts.
// Workers may disagree, so each run keeps its first worker's. Its JSON is stored in histories.
type Recorded struct {
	Searchable bool `json:"searchable"`
	// IdleTransfer is how long a cold import keeps a prepared transfer that it cannot start.
	IdleTransfer time.Duration `json:"idlePlan"`
}

// Record puts the worker's settings into the history, or reads them from it. Call it once in a run.
func (w Worker) Record(ctx workflow.Context) (recorded Recorded, err error) {
	err = workflow.SideEffectWithOptions(ctx, workflow.SideEffectOptions{Summary: "Note the worker's settings"}, func(workflow.Context) any {
		return Recorded{Searchable: w.SearchAttributes, IdleTransfer: w.Timing.IdlePlan}
	}).Get(&recorded)
	return recorded, err
}
