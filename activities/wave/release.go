package wave

import (
	"context"
	"slices"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/preflight"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/view/text"
)

// releaseHolds ends the holds of the VMs that in names, and of the rest of their apps. A repeat lists the same VMs.
func releaseHolds(ctx context.Context, run *execution.Run, in api.ImportRef) (result api.Released, err error) {
	named, err := namedRecords(ctx, run, in)
	if err != nil {
		return result, err
	}
	for _, seen := range named {
		if seen.Hold() == nil && seen.ReleasedAt.IsZero() {
			continue
		}
		rec, err := run.Records().Swap(ctx, seen.Name(), func(rec *record.Record) (*record.Record, error) {
			if rec == nil || rec.Key != seen.Key {
				return nil, api.Errorf(api.CodeImportInProgress, "The record of %s changed just now. Look at its status, and try again.", seen.VM.Name)
			}
			rec.Release(api.Decision{By: in.By, Ticket: in.Ticket, Reason: in.Reason})
			return rec, nil
		})
		if err != nil {
			return result, err
		}
		result.VMs = append(result.VMs, rec.Status().Source)
	}
	if result.VMs == nil {
		return result, api.Errorf(api.CodeRefused, "Nothing there is held. A VM is held from the end of its rollback, or of a cutover that a person has stopped.")
	}
	result.Message = "Released " + text.Count(len(result.VMs), "VM") + " for the waves that start from now on. " +
		"A target that a rollback has kept must first be deleted, or the VM be given another name."
	return result, nil
}

// namedRecords reads an id as an import's, and else as a wave's or a schedule's.
func namedRecords(ctx context.Context, run *execution.Run, in api.ImportRef) ([]*record.Record, error) {
	all, _, err := run.Records().All(ctx)
	if err != nil {
		return nil, err
	}
	readings := []func(*record.Record) bool{
		func(rec *record.Record) bool { return rec.ID == in.ID },
		func(rec *record.Record) bool { return record.InWave(rec.Wave, in.ID) },
	}
	if in.ID == "" {
		vm, err := preflight.FindVM(ctx, run, api.VMRef{Source: in.Source, VM: in.VM})
		if err != nil {
			return nil, err
		}
		readings = []func(*record.Record) bool{func(rec *record.Record) bool { return rec.Name() == vm.Record }}
	}
	for _, named := range readings {
		if slices.ContainsFunc(all, named) {
			return withTheirApps(all, named), nil
		}
	}
	return nil, api.Errorf(api.CodeImportNotFound, "No record belongs to that import, wave or VM. Run the command that the held VM's entry gives, or name a VM with --source.")
}

func withTheirApps(all []*record.Record, named func(*record.Record) bool) []*record.Record {
	apps := map[string]bool{}
	for _, rec := range all {
		if named(rec) && rec.App != nil {
			apps[rec.App.Record] = true
		}
	}
	return slices.DeleteFunc(all, func(rec *record.Record) bool { return !named(rec) && (rec.App == nil || !apps[rec.App.Record]) })
}
