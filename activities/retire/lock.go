package retire

import (
	"context"
	"errors"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/view/text"
)

// locked runs a step of a retirement, which must still have the lock.
func locked(do func(context.Context, *execution.Import, activities.RetireInput) error) func(context.Context, *execution.Run, activities.RetireInput) error {
	return func(ctx context.Context, run *execution.Run, in activities.RetireInput) error {
		rec, err := swapRetiring(ctx, run, in.Record, func(*record.Record) {})
		if err != nil {
			return err
		}
		return do(ctx, run.On(rec), in)
	}
}

// updateRetiring is execution.Import.Update for a retirement, whose lock is another.
func updateRetiring(ctx context.Context, imp *execution.Import, change func(*record.Record)) error {
	next, err := swapRetiring(ctx, imp.Run, imp.Record.Name(), change)
	if err == nil {
		imp.Record = next
	}
	return err
}

func swapRetiring(ctx context.Context, run *execution.Run, name string, change func(*record.Record)) (*record.Record, error) {
	return run.Records().Swap(ctx, name, func(rec *record.Record) (*record.Record, error) {
		if rec == nil || rec.Retiring == nil || *rec.Retiring != run.Holder {
			return nil, api.Errorf(api.CodeRecordLost, "Record %s/%s was deleted or taken over, so this retirement changes nothing more.", run.Namespace, name)
		}
		change(rec)
		return rec, nil
	})
}

// beginRetirement locks the record of a successful import against a rollback.
func beginRetirement(ctx context.Context, run *execution.Run, in activities.RetireInput) error {
	_, err := run.Records().Swap(ctx, in.Record, func(rec *record.Record) (*record.Record, error) {
		switch {
		case rec == nil:
			return nil, api.Errorf(api.CodeImportNotFound, "This VM has no record, so vmferry has not imported it.")
		case rec.Retiring != nil && *rec.Retiring == run.Holder:
			return rec, nil
		case rec.Holder != nil:
			return nil, run.RefuseHeld(ctx, rec)
		case rec.Transfer.IsUpload():
			return nil, api.Errorf(api.CodeRefused, "%s is an upload, which has no source VM to retire.", rec.ID)
		case !rec.Imported():
			return nil, api.Errorf(api.CodeRefused, "Import %s ended %s, so its source is the active copy. Only the source of a successful import can be retired.", rec.ID, rec.Outcome)
		case in.Input.Destroy && in.Input.ConfirmName != rec.VM.Name && (in.Input.ConfirmName != "" || !in.Input.DryRun):
			return nil, api.Errorf(api.CodeRefused, "%q is not the name that the source of %s was imported under, so it was not destroyed. `vmferry report %s` shows the name.",
				in.Input.ConfirmName, rec.ID, text.Shell(rec.ID))
		}
		if busy, err := run.BeingRetired(ctx, rec); err != nil {
			return nil, err
		} else if busy {
			return nil, api.Errorf(api.CodeImportInProgress, "Workflow %s is retiring this source already. Wait for it to end.", text.Shell(rec.Retiring.WorkflowID))
		}
		rec.Retiring = &run.Holder
		return rec, nil
	})
	return err
}

// endRetirement lets go of the lock, and says how the source stands.
func endRetirement(ctx context.Context, run *execution.Run, ref activities.Ref) (api.Retired, error) {
	rec, err := run.Records().Get(ctx, ref.Record)
	if rec == nil {
		return api.Retired{}, err
	}
	if imp := run.On(rec); rec.Retiring != nil && *rec.Retiring == run.Holder {
		if !rec.Retirement.Doomed() {
			err = markApp(ctx, imp, false)
		}
		if err == nil {
			err = updateRetiring(ctx, imp, func(rec *record.Record) { rec.Retiring = nil })
		}
	}
	result := api.Retired{ImportStatus: rec.Status()}
	if r := rec.Retirement; r != nil {
		result.Retirement = api.Retirement{Name: machine.Unescape(r.Name), QuarantinedAt: r.QuarantinedAt, DestroyedAt: r.DestroyedAt}
	}
	return result, err
}

// Await holds a rollback back for the moments that a retirement takes. An app's other members may be waiting already.
func Await(ctx context.Context, imp *execution.Import) error {
	if imp.Record.Retiring == nil {
		return nil
	}
	return imp.Wait(ctx, execution.Deadline{
		Limit: imp.Timing.Step, Code: api.CodeImportInProgress, Advice: "Nothing was changed. Let that workflow end or terminate it, and try again.", Every: imp.Timing.Retry,
	}, func() (string, error) {
		rec, err := imp.Records().Get(ctx, imp.Record.Name())
		if rec == nil {
			return "", err
		}
		imp.Record = rec
		if busy, err := imp.BeingRetired(ctx, rec); !busy || err != nil {
			return "", err
		}
		return "workflow " + rec.Retiring.WorkflowID + " to finish retiring the source", nil
	})
}

// Outrank takes the lock from a retirement that has died, unless that may have cost the source.
func Outrank(ctx context.Context, imp *execution.Import, rec *record.Record) error {
	if busy, err := imp.BeingRetired(ctx, rec); err != nil {
		return err
	} else if busy {
		return errors.New("a retirement of the source has just begun")
	}
	rec.Retiring = nil
	return execution.RefuseDoomed(rec)
}
