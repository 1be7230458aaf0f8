// Package goback holds the steps that lead back to the source: undoing an import before its commit, and a rollback after it.
package goback

import (
	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
)

// Register adds the package's activities.
func Register(r *execution.Registry) {
	execution.Define(r, activities.TurnBack, turnBack)
	execution.DefineOnRecord(r, activities.BeginRollback, execution.EitherWay, execution.NoResult(beginRollback))
	execution.DefineOnRecord(r, activities.HaltTarget, execution.EitherWay, execution.NoResult(haltTarget))
	execution.DefineOnRecord(r, activities.RestoreSource, execution.EitherWay, restoreSource)
	execution.DefineOnRecord(r, activities.DeleteTarget, execution.EitherWay, execution.NoResult(deleteTarget))
	execution.Define(r, activities.FindRecord, findRecord)
	execution.Define(r, activities.Reopen, reopen)
}
