package forklift

import (
	"context"
	"errors"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
)

func cancelMigrations(ctx context.Context, imp *execution.Import, d execution.Deadline) error {
	return imp.Wait(ctx, d, func() (string, error) { return client(imp).CancelMigrations(ctx, imp.Owner(), imp.Record.VM.ID) })
}

// deleteSnapshots finishes what Forklift tries only once. Preflight found no
// snapshot on a warm source, so any of Forklift's is this import's.
func deleteSnapshots(ctx context.Context, imp *execution.Import) error {
	d := execution.Deadline{Limit: imp.Timing.Stall, Code: api.CodeCleanupFailed, Advice: "Check the VM's tasks in vCenter."}
	err := imp.Wait(ctx, d, func() (string, error) {
		vcenter, err := imp.VCenter(ctx)
		if err != nil {
			return "", err
		}
		if gone, err := vcenter.DeletePrecopySnapshots(ctx, imp.Record.VM.ID); !gone {
			return "the removal of Forklift's snapshot from the source", err
		}
		return "", nil
	})
	if coded, ok := errors.AsType[*api.Error](err); ok && coded.Code == api.CodeVMNotFound {
		return nil
	}
	return err
}
