package activities

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/record"
)

func (j *job) direct() bool { return j.rec.Transfer.Engine == api.EngineDirect }

func (j *job) routes() vsphere.Routes {
	routes, _ := j.source.Routes() // logging in has validated the source
	return routes
}

// Prepared is the result of PrepareDisks.
type Prepared struct {
	// CopyKey is that of the VM that the disks were made for.
	CopyKey string           `json:"planKey"`
	Disks   []api.UploadDisk `json:"disks"`
}

// PrepareDisks makes a VMDisk for each of the VM's disks, and waits until each takes an
// upload or has had ours. For an import it makes sure that both ends of the copy answer.
func (a *Activities) PrepareDisks(ctx context.Context, ref Ref) (Prepared, error) {
	return onRecord(ctx, a, ref, forward, func(j *job) (result Prepared, err error) {
		if !j.rec.Transfer.IsUpload() {
			if err := j.checkEnds(ctx); err != nil {
				return result, err
			}
		}
		var disks []cozystack.UploadDisk
		// Replacing a disk can wait for Flux as deleting a target does.
		d := j.uploadDeadline(api.CodeDisksNotReady)
		d.limit += a.Timing.Cleanup
		if err := j.wait(ctx, d, func() (pending string, err error) {
			disks, pending, err = j.ensureDisks(ctx)
			return pending, err
		}); err != nil {
			return result, err
		}
		result.CopyKey = j.rec.VM.CopyKey()
		for _, disk := range disks {
			result.Disks = append(result.Disks, api.UploadDisk{Name: disk.Name, UID: disk.UID})
		}
		return result, j.target().CheckPlacement(ctx)
	})
}

func (j *job) uploadDeadline(code api.Code) deadline {
	d := j.handoffDeadline(code)
	d.watches = j.target().UploadWatches()
	return d
}

func (j *job) checkEnds(ctx context.Context) error {
	d := deadline{
		limit: j.Timing.Step, code: api.CodeHostUnreachable, every: 5 * j.Timing.Retry,
		advice: "The worker must reach the host's HTTPS port. Open that, or give an address that it can reach with `vmferry source add --host-address`.",
	}
	if j.rec.Shutdown != nil {
		d.limit = j.Timing.Validation // giving up now would cost the disks that are done
	}
	if err := j.wait(ctx, d, func() (string, error) {
		vcenter, err := j.vcenter(ctx)
		if err != nil {
			return "", err
		}
		return "", vcenter.CheckHost(ctx, j.rec.VM.ID, j.routes())
	}); err != nil {
		return err
	}
	d.code, d.advice = api.CodeUploadProxyUnusable, "Check that CDI runs, or give the worker an address that it can reach with --upload-proxy-url."
	return j.wait(ctx, d, func() (string, error) {
		proxy, err := j.UploadProxy.Find(ctx, j.Kube)
		if err != nil {
			return "", err
		}
		return "", proxy.Check(ctx, j.rec.Target.Namespace, j.rec.Target.Disks[0])
	})
}

// dropSurplus deletes the import's VMDisks whose disk the VM no longer has. Finding them makes
// the server read every VMDisk of the namespace, so a step that has found none does not look again.
func (j *job) dropSurplus(ctx context.Context) (pending string, err error) {
	if j.noSurplus {
		return "", nil
	}
	own, err := j.target().OwnDisks(ctx)
	if err != nil {
		return "", err
	}
	for name := range own {
		if !slices.Contains(j.rec.Target.Disks, name) {
			if err := j.discard(ctx, cozystack.UploadDisk{Name: name, State: cozystack.Misfit}); err != nil {
				return "", err
			}
			pending = "the deletion of VMDisk " + name + ", whose disk the VM no longer has"
		}
	}
	j.noSurplus = pending == ""
	return pending, nil
}

// ensureDisks brings the VMDisks a step closer to the record's VM. When nothing is pending, each waits or is full of our bytes.
func (j *job) ensureDisks(ctx context.Context) (disks []cozystack.UploadDisk, pending string, err error) {
	if pending, err = j.dropSurplus(ctx); err != nil {
		return nil, "", err
	}
	for i, name := range j.rec.Target.Disks {
		disk, err := j.target().EnsureUploadDisk(ctx, name, j.rec.VM.Disks[i].Bytes)
		if err == nil && unusable(j.rec, disk) {
			disk.Pending, err = "VMDisk "+name+" to be made anew", j.discard(ctx, disk)
		}
		if err != nil {
			return nil, "", err
		}
		disks, pending = append(disks, disk), cmp.Or(pending, disk.Pending)
	}
	return disks, pending, nil
}

// unusable is true of a disk of the wrong size, and of one that was filled by anything but a whole stream of ours.
func unusable(rec *record.Record, disk cozystack.UploadDisk) bool {
	return disk.State == cozystack.Misfit || disk.State == cozystack.Full && !rec.Transfer.Sealed(disk.Name)
}

// discard decides again on a fresh record: this may be an attempt that timed out long ago.
func (j *job) discard(ctx context.Context, disk cozystack.UploadDisk) error {
	var condemned bool
	err := j.update(ctx, func(rec *record.Record) {
		if condemned = rec.Volumes == nil && !rec.Committed() && unusable(rec, disk); condemned {
			rec.Transfer.Unseal(disk.Name)
		}
	})
	if err != nil || !condemned {
		return err
	}
	return j.target().DeleteUploadDisk(ctx, disk.Name)
}

// adoptUploaded is the handoff of disks that were uploaded in place: it only proves them, and notes their volumes.
func (j *job) adoptUploaded(ctx context.Context) error {
	var volumes []record.Volume
	if err := j.wait(ctx, j.uploadDeadline(api.CodeDisksMissing), func() (string, error) {
		volumes = nil
		for _, name := range j.rec.Target.Disks {
			disk, err := cozystack.ReadUploadDisk(ctx, j.Kube, j.rec.Target.Namespace, name)
			switch {
			case err != nil:
				return "", err
			case disk.UID == "" || !j.rec.Transfer.Sealed(name):
				return "", api.Errorf(api.CodeDisksMissing, "VMDisk %s was deleted, or was never sent whole.", name)
			case disk.State != cozystack.Full:
				return "CDI to finish VMDisk " + name, nil
			}
			volume, err := j.target().InspectUploaded(ctx, disk)
			if err != nil {
				return "", err
			}
			volumes = append(volumes, record.Volume(volume))
		}
		return "", nil
	}); err != nil {
		return err
	}
	return j.noteVolumes(ctx, volumes)
}

const exportPending = "vCenter to end an export of the source, which takes up to five minutes without the privilege Global.CancelTask"

// endExports ends any lease that this import has taken, also in a worker that has since died.
func (j *job) endExports(ctx context.Context) (pending string, err error) {
	if !j.rec.Transfer.Exported {
		return "", nil
	}
	vcenter, err := j.vcenter(ctx)
	if err != nil {
		return "", err
	}
	gone, err := vcenter.CancelExports(ctx, j.rec.VM.ID)
	if coded, ok := errors.AsType[*api.Error](err); gone || ok && coded.Code == api.CodeVMNotFound {
		return "", nil
	}
	return exportPending, err
}
