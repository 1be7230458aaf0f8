package forklift

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/guard"
	"github.com/vmferry/vmferry/api"
)

func cancelMigrations(ctx context.Context, imp *execution.Import, d execution.Deadline) error {
	return imp.Wait(ctx, d, func() (string, error) { return client(imp).CancelMigrations(ctx, imp.Owner(), imp.Record.VM.ID) })
}

// targetNamespaces are those that the import's Plans may have copied into.
func targetNamespaces(imp *execution.Import) []string {
	if imp.Record.Transfer.InPlace {
		return []string{imp.StagingNamespace(), imp.Record.Target.Namespace}
	}
	return []string{imp.StagingNamespace()}
}

// deleteAttempts lets Forklift stop and clean up first. If it does not, it may be gone for good, and the import must still end.
func deleteAttempts(ctx context.Context, imp *execution.Import) error {
	wait := func(step func() (string, error)) error { return imp.Wait(ctx, imp.CleanupDeadline(), step) }
	err := cancelMigrations(ctx, imp, imp.CleanupDeadline())
	if err == nil {
		err = wait(func() (string, error) { return client(imp).DeleteAttempts(ctx, imp.Owner()) })
	}
	if coded, ok := errors.AsType[*api.Error](err); ok && coded.Code == api.CodeCleanupFailed {
		activity.GetLogger(ctx).Warn("Forklift has not cleaned up, so vmferry does", "error", imp.Scrub(coded.Message))
		err = wait(func() (string, error) { return client(imp).DeleteAttemptsUnaided(ctx, imp.Owner()) })
	}
	if err != nil {
		return err
	}
	return wait(func() (string, error) { return client(imp).DeleteStrays(ctx, imp.Owner(), targetNamespaces(imp)) })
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
	if guard.IsGone(err) {
		return nil
	}
	return err
}
