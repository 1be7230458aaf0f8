// Package slots keeps the copies from one vCenter within its source's limits for each host and datastore.
package slots

import (
	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
)

// Register adds the package's activities.
func Register(r *execution.Registry) {
	execution.DefineOnRecord(r, activities.RequestSlots, execution.Forward, requestSlots)
	execution.DefineOnRecord(r, activities.WaitForSlots, execution.Forward, waitForSlots).Pulse = execution.IdleUntilCanceled
	execution.DefineOnRecord(r, activities.ReleaseSlots, execution.EitherWay, execution.NoResult(releaseSlots))
}
