package rehearsal

import (
	"context"
	"errors"
	"slices"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/checks"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/preflight"
	"github.com/vmferry/vmferry/activities/snapshots"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/naming"
	"github.com/vmferry/vmferry/internal/view/text"
)

// find lists the vCenter once for all of a rehearsal's VMs.
func find(ctx context.Context, run *execution.Run, in activities.FindRehearsedInput) (found activities.FoundRehearsed, err error) {
	vcenter, uuid, err := run.Login(ctx, in.Source)
	if err != nil {
		return found, err
	}
	if refusal := preflight.RefuseOtherVCenter(run, in.Expect, uuid, in.EveryVMHasUUID); refusal != nil {
		return found, refusal
	}
	estate, err := preflight.ReadEstate(ctx, run, vcenter, uuid)
	if err != nil {
		return found, err
	}
	seen := map[string]bool{}
	for _, query := range in.VMs {
		vm, err := estate.Resolve(query)
		problem, _ := errors.AsType[*api.Error](err)
		if problem == nil && seen[vm.Source.ID] {
			problem = api.Errorf(api.CodeInvalidInput, "The wave has this VM twice. Keep one entry.")
		}
		vm.Record, seen[vm.Source.ID] = record.RehearsalName(uuid, vm.Source.ID), true
		found.VMs = append(found.VMs, activities.FoundVM{VM: vm, Problem: problem.Brief()})
	}
	return found, nil
}

// begin checks first and then takes the record, so a refusal leaves nothing behind.
func (s steps) begin(ctx context.Context, run *execution.Run, in activities.BeginRehearsalInput) (begun activities.BegunRehearsal, err error) {
	imp, err := run.Held(ctx)
	if imp == nil && err == nil {
		imp, err = s.checkAndTake(ctx, run, in)
	}
	if err != nil {
		return begun, err
	}
	// An import that comes after this second look finds the record, and interrupts the rehearsal itself.
	lender, err := s.lenderOf(ctx, imp)
	if err == nil && keyOf(lender) != imp.Record.Rehearsal.Lender {
		return begun, api.Errorf(api.CodeRehearsalGaveWay, "An import of the VM began or ended just now. Rehearse again.")
	}
	return activities.BegunRehearsal{Clones: lender != nil}, err
}

func keyOf(rec *record.Record) string {
	if rec == nil {
		return ""
	}
	return rec.Key
}

func draft(holder record.Holder, uuid string, in activities.BeginRehearsalInput) *record.Record {
	// The copy is started even where the target would be left halted, and the source is read once, however the import would read it.
	in.Input.NoStart, in.Input.Warm = false, false
	rec := preflight.Draft(in.Input, uuid, in.VM)
	rec.ID, rec.Key, rec.Holder = holder.WorkflowID, naming.Hash(10, holder.Key(), in.VM.Source.ID), &holder
	rec.WasRunning, rec.Wave, rec.Rehearsal = true, in.Wave, &record.Rehearsal{Reading: true}
	if in.App != "" {
		rec.App = &record.Membership{Name: in.App, Wave: in.Wave}
	}
	rec.Log("started", api.Decision{})
	return rec
}

func (s steps) checkAndTake(ctx context.Context, run *execution.Run, in activities.BeginRehearsalInput) (*execution.Import, error) {
	_, uuid, err := run.Login(ctx, in.Input.Source)
	if err != nil {
		return nil, err
	}
	imp := run.On(draft(run.Holder, uuid, in))
	if imp.Record.Name() != in.Record {
		return nil, api.Errorf(api.CodeSourceInvalid, "Source %q was pointed at another vCenter just now. Rehearse again.", in.Input.Source)
	}
	if err := s.check(ctx, imp, in.Expect); err != nil {
		return nil, err
	}
	fresh := imp.Record
	imp.Record, err = run.Records().Swap(ctx, in.Record, func(previous *record.Record) (*record.Record, error) {
		switch {
		case previous == nil:
		case previous.HeldBy(run.Holder):
			return previous, nil
		case previous.Holder != nil:
			return nil, refuseHeld(ctx, run, previous)
		default:
			fresh.Rehearsal.Result = previous.Rehearsal.Result
		}
		return fresh, nil
	})
	return imp, err
}

func refuseHeld(ctx context.Context, run *execution.Run, other *record.Record) error {
	id := text.Shell(other.ID)
	if dead, err := run.Abandoned(ctx, other.Holder); err != nil {
		return err
	} else if dead {
		return api.Errorf(api.CodeImportInProgress, "Rehearsal %s of this VM was terminated, and has not been cleared away. Run `vmferry gc --yes` first.", id)
	}
	return api.Errorf(api.CodeImportInProgress, "Rehearsal %s has this VM already. Wait for it, or end it with `vmferry cancel %s`.", id, id)
}

func (s steps) check(ctx context.Context, imp *execution.Import, want api.ExpectedVM) error {
	lender, err := s.lenderOf(ctx, imp)
	if err != nil {
		return err
	}
	copier := s.engines.ForSnapshot(imp)
	var e engine.Engine = copier
	if lender != nil {
		// A claim can be frozen only in its own namespace.
		imp.Record.Rehearsal.Lender, imp.Record.Transfer.Staging = lender.Key, lender.Transfer.Staging
		e, err = s.engines.Of(lender)
	}
	if err != nil {
		return err
	}
	imp.Record.Transfer.Engine = e.Name()
	if err := preflight.CheckRehearsal(ctx, imp, e, want); err != nil {
		return err
	}
	if lender != nil && !slices.EqualFunc(lender.VM.LeftOut, imp.Record.VM.LeftOut, machine.Disk.Is) {
		return api.Errorf(api.CodeImportInProgress, "The rehearsal clones the copy of import %s, so it must leave out the same disks: %q. Give it the import's --leave-out-disk (leaveOutDisks).",
			execution.Describe(lender), lender.Input.LeaveOutDisks)
	}
	if err := checkCanIsolate(ctx, imp); err != nil || lender != nil {
		return err
	}
	return checkCanSnapshot(ctx, imp, copier)
}

func checkCanIsolate(ctx context.Context, imp *execution.Import) error {
	why, err := checks.Obstacle(ctx, imp)
	switch {
	case err != nil:
		return err
	case why != "":
		return api.Errorf(api.CodeIsolationUnproven, "No copy is started unless a probe has shown that it can reach nothing, and none can run: %s. Correct that, and rehearse again.", why)
	}
	return imp.PrivateNetworks().CheckInstalled(ctx)
}

func checkCanSnapshot(ctx context.Context, imp *execution.Import, copier engine.SnapshotCopier) error {
	if imp.Record.VM.NeedsConsolidation {
		return api.Errorf(api.CodeSnapshotsPresent, "The VM's disks need consolidation, so a snapshot might not be merged again. Consolidate them in vCenter.")
	}
	vcenter, err := imp.VCenter(ctx)
	if err != nil {
		return err
	}
	if err := vcenter.CheckCanSnapshot(ctx, imp.Record.VM.ID); err != nil {
		return err
	}
	if err := copier.CheckSnapshot(ctx, imp); err != nil {
		return err
	}
	return snapshots.NewRoomWatch(imp, imp.Record.VM).CheckBefore(ctx)
}

// lenderOf returns the record of the VM's import if its volumes are to be cloned, and nil if the source may be read. It refuses where neither will do.
func (s steps) lenderOf(ctx context.Context, imp *execution.Import) (*record.Record, error) {
	other, err := imp.Records().Get(ctx, record.Name(imp.Record.VCenterUUID, imp.Record.VM.ID))
	switch {
	case err != nil || other == nil || other.Holder == nil && !other.Imported():
		return nil, err
	case other.Imported():
		return nil, api.Errorf(api.CodeRefused, "The VM has been imported already, by %s, so there is nothing to rehearse.", execution.Describe(other))
	}
	if dead, err := imp.Abandoned(ctx, other.Holder); dead || err != nil {
		return nil, errors.Join(err, imp.RefuseHeld(ctx, other))
	}
	ledger, err := imp.Records().Ledger(ctx, other.VCenterUUID)
	if err != nil {
		return nil, err
	}
	if other.CuttingOver() || other.GoingBack || other.Stage != record.Copying || !other.Input.Warm && ledger.RequestOf(other.Key) != nil {
		return nil, api.Errorf(api.CodeRehearsalGaveWay, "Import %s of this VM is in its cutover, or going back, and goes first.", execution.Describe(other))
	}
	if !other.Input.Warm {
		return nil, nil
	}
	return other, s.checkCanLend(ctx, imp, other)
}

func (s steps) checkCanLend(ctx context.Context, imp *execution.Import, other *record.Record) error {
	const refusal = "Import %s is making a warm copy of this VM, which another snapshot could spoil, and %s. Rehearse before such an import starts."
	e, err := s.engines.Of(other)
	if err != nil {
		return err
	}
	if _, lends := e.(engine.Lender); !lends {
		return api.Errorf(api.CodeImportInProgress, refusal, execution.Describe(other), "the volumes of its engine "+e.Name()+" cannot be cloned")
	}
	served, err := imp.VolumeSnapshots().Served(ctx)
	if err == nil && !served {
		return api.Errorf(api.CodeImportInProgress, refusal, execution.Describe(other), "the cluster has no VolumeSnapshots to clone its volumes with")
	}
	return err
}
