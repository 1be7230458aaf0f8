package preflight

import (
	"context"
	"strings"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/guard"
)

// AlreadyImported is the result for a VM that an earlier import has moved. It refuses if that is no longer so.
func AlreadyImported(ctx context.Context, earlier *execution.Import) (activities.Checked, error) {
	status := earlier.Record.Status()
	target, err := guard.StillImported(ctx, earlier)
	if err != nil {
		return activities.Checked{Status: status}, err
	}
	status.AlreadyImported, status.Message = true, "Already imported as "+strings.TrimPrefix(target, "VMInstance ")+" by "+execution.Describe(earlier.Record)+". Nothing was changed."
	return activities.Checked{Status: status}, nil
}
