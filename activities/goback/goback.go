// Package goback holds the steps that lead back to the source: undoing an import before its commit, and a rollback after it.
package goback

import (
	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/internal/engine"
)

// Register adds the package's activities.
func Register(r *execution.Registry, engines engine.Set) {
	execution.Define(r, activities.TurnBack, turner{engines}.turnBack)
	execution.DefineOnRecord(r, activities.BeginRollback, execution.EitherWay, execution.NoResult(beginRollback))
	execution.DefineOnRecord(r, activities.HaltTarget, execution.EitherWay, execution.NoResult(haltTarget))
	execution.DefineOnRecord(r, activities.RestoreSource, execution.EitherWay, restoreSource)
	execution.DefineOnRecord(r, activities.DeleteTarget, execution.EitherWay, deleteTarget)
	execution.Define(r, activities.FindRecord, findRecord)
	execution.Define(r, activities.Reopen, reopen)
}
