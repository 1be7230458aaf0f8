// Package hooks runs the user's Jobs around a cutover, and sends events to webhooks.
package hooks

import (
	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
)

// Register adds the package's activities.
func Register(r *execution.Registry) {
	execution.DefineOnRecord(r, activities.RunHooks, execution.EitherWay, runPoint)
	execution.Define(r, activities.Deliver, execution.NoResult(deliver))
}
