package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/naming"
	"github.com/vmferry/vmferry/internal/view/text"
)

// uploads stands where a record's name has the vCenter.
const uploads = "upload"

// UploadRecord names the record of an upload. With no source VM to go by, it goes by the target.
func UploadRecord(in api.UploadInput) string { return record.Name(uploads, uploadedVM(in).ID) }

func uploadedVM(in api.UploadInput) machine.VM {
	vm := machine.VM{
		Entry: machine.Entry{ID: naming.Hash(32, in.Namespace, in.Name), Name: in.File}, GuestID: in.GuestID, Power: machine.PoweredOff,
		CPUs: in.CPUs, Cores: in.CoresPerSocket, MemoryMiB: in.MemoryMiB, TPM: in.TPM, Removable: in.LeftOut,
		Firmware: machine.Firmware{EFI: in.Firmware == api.FirmwareEFI, SecureBoot: in.SecureBoot},
	}
	for i, bytes := range in.DiskBytes {
		vm.Disks = append(vm.Disks, machine.Disk{Key: int32(i), Bytes: bytes})
	}
	for _, network := range in.Adapters {
		vm.NICs = append(vm.NICs, machine.NIC{Network: network, NetworkID: network})
	}
	return vm
}

// UploadPreflightInput is the argument of PreflightUpload.
type UploadPreflightInput struct {
	Ref
	Input api.UploadInput `json:"input"`
}

// PreflightUpload is Preflight for a VM that comes as files.
func (a *Activities) PreflightUpload(ctx context.Context, in UploadPreflightInput) (Checked, error) {
	return execute(ctx, a, in.Ref, func(j *job) (Checked, error) {
		current, err := a.records().Get(ctx, in.Record)
		if err != nil {
			return Checked{}, err
		}
		switch j.rec = current; {
		case current == nil:
		case current.HeldBy(j.holder):
			return j.checked(), a.records().Reserve(ctx, j.rec)
		case current.Holder != nil:
			return Checked{}, refuseHeldUpload(current)
		case current.Committed() && current.Transfer.Files == in.Input.Fingerprint:
			// Files can be uploaded again once their VMInstance is gone.
			if ours, _, err := j.target().Started(ctx); err != nil {
				return Checked{}, err
			} else if ours {
				return j.alreadyImported(ctx, current)
			}
		}
		if err := j.takeForUpload(ctx, in); err != nil {
			return Checked{}, err
		}
		return j.checked(), a.records().Reserve(ctx, j.rec)
	})
}

// refuseHeldUpload is reached when the holder was terminated, or was started by hand under another id.
func refuseHeldUpload(rec *record.Record) error {
	id := text.Shell(rec.ID)
	return api.Errorf(api.CodeImportInProgress, "Upload %s holds this name. If it was terminated, run `vmferry recover %s` first. If it is open, cancel it or let it end.", id, id)
}

func (j *job) takeForUpload(ctx context.Context, in UploadPreflightInput) error {
	j.rec = &record.Record{
		ID: j.holder.WorkflowID, Key: naming.Hash(10, j.holder.Namespace, j.holder.WorkflowID, j.holder.FirstRunID), Holder: &j.holder,
		Input: in.Input.AsImport(), VCenterUUID: uploads, VM: uploadedVM(in.Input), WasRunning: in.Input.Start, Active: api.SideSource,
		Target:   api.Target{Namespace: in.Input.Namespace, Name: in.Input.Name, StorageClass: in.Input.StorageClass},
		Transfer: record.Transfer{Engine: api.EngineDirect, Reason: "the disks come as files", Files: in.Input.Fingerprint},
	}
	apply, err := j.check(ctx, false)
	if err != nil {
		return err
	}
	apply(j.rec)
	j.rec.Log("upload started", api.Decision{})
	fresh := j.rec
	j.rec, err = j.records().Swap(ctx, in.Record, func(previous *record.Record) (*record.Record, error) {
		if previous != nil && previous.HeldBy(j.holder) {
			return previous, nil
		}
		if previous != nil && previous.Holder != nil {
			return nil, refuseHeldUpload(previous)
		}
		if previous != nil {
			fresh.Succeed(previous)
		}
		return fresh, nil
	})
	return err
}

// AwaitUpload stands for the program that sends the bytes, which heartbeats and completes it from outside.
func (a *Activities) AwaitUpload(context.Context, Ref) error { return activity.ErrResultPending }

// ChecksumsInput is the argument of NoteChecksums.
type ChecksumsInput struct {
	Ref
	Checksums []api.Checksum `json:"checksums"`
}

// NoteChecksums records what the sender of an upload has vouched for.
func (a *Activities) NoteChecksums(ctx context.Context, in ChecksumsInput) error {
	return act(ctx, a, in.Ref, forward, func(j *job) error {
		return j.update(ctx, func(rec *record.Record) { rec.Transfer.Checksums = in.Checksums })
	})
}

// CommitUpload is Commit with no source to see off. From here on the disks are never deleted.
func (a *Activities) CommitUpload(ctx context.Context, ref Ref) error {
	return act(ctx, a, ref, forward, func(j *job) error {
		return j.update(ctx, func(rec *record.Record) {
			if !rec.Committed() {
				rec.Active, rec.CommittedAt = api.SideTarget, time.Now().UTC()
				rec.Log("committed", api.Decision{})
			}
		})
	})
}
