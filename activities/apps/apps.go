// Package apps holds the activities through which the VMs of an app move as one. They meet in the app's record.
package apps

import (
	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
)

// Register adds the package's activities.
func Register(r *execution.Registry) {
	execution.DefineOnRecord(r, activities.BeginApp, execution.Forward, execution.NoResult(beginApp))
	execution.DefineOnRecord(r, activities.LeaveRound, execution.Forward, leaveRound)
	execution.DefineOnRecord(r, activities.MeetApp, execution.EitherWay, execution.NoResult(meetApp))
	execution.DefineOnRecord(r, activities.WatchApp, execution.EitherWay, watchApp).Pulse = execution.Idle
	execution.Define(r, activities.AbortApp, execution.NoResult(abort))
	execution.Define(r, activities.BeginAppRollback, beginAppRollback)
	execution.Define(r, activities.WaitForAppRollback, waitForAppRollback)
}
