package guard

import (
	"context"
	"time"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/record"
)

// CatchUp is for a step that only follows a commit. It brings a record that knows of none, as one from a backup, up to date.
func CatchUp(ctx context.Context, imp *execution.Import) error {
	if imp.Record.Committed() {
		return nil
	}
	use, err := LookAtTarget(ctx, imp)
	if err != nil {
		return err
	}
	commit, err := LateCommit(ctx, imp, use, time.Now())
	if err != nil {
		return err
	}
	return imp.Update(ctx, func(rec *record.Record) {
		rec.NoteOutdated()
		commit(rec)
	})
}

// LateCommit returns the change that notes a commit at a time, with what the cluster shows of the steps before it.
func LateCommit(ctx context.Context, imp *execution.Import, use cozystack.Use, at time.Time) (func(*record.Record), error) {
	found, err := imp.Target().Volumes(ctx, use)
	var volumes []record.Volume
	for _, volume := range found {
		volumes = append(volumes, record.Volume(volume))
	}
	return func(rec *record.Record) {
		if !rec.Transfer.IsUpload() {
			rec.AssumeShutdown(at)
		}
		rec.NoteCopied(volumes)
		rec.CommitAt(at)
	}, err
}

// RequireShutdown is for a step that only follows a shutdown, and cannot go on unless the record says when that was.
func RequireShutdown(imp *execution.Import) error {
	if imp.Record.CuttingOver() {
		return nil
	}
	return api.Errorf(api.CodeRecordLost, "Record %s/%s knows nothing of this cutover, as one from a backup would not, so the copy cannot be trusted. Import again.", imp.Namespace, imp.Record.Name())
}
