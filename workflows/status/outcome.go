package status

import (
	"go.temporal.io/sdk/temporal"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/workflows/step"
)

// NothingChanged ends the message of an import that failed before it took its record.
const NothingChanged = "Nothing was changed, and the source is as it was."

// ClosingError closes a workflow as Completed, Canceled or Failed. An error has the last status as its details.
func ClosingError(phase api.Phase, cause *api.Error, last any) error {
	switch {
	case phase == api.PhaseSucceeded:
		return nil
	case phase == api.PhaseCanceled || cause == nil:
		return temporal.NewCanceledError(last)
	default:
		return step.AsError(cause, last)
	}
}
