// Package again works out, from records alone, the import or the wave that tries their VMs once more.
package again

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/mapping"
)

// Plan takes the record of one VM, or those of an app in the order of its tiers. after is what the app must follow, as WAVE/APP.
func Plan(records []*record.Record, in api.RetryInput, after []string, now time.Time) (retry api.Retry) {
	first := records[0]
	for _, rec := range records {
		if old := rec.LastCommitted(); old != nil && !in.DeleteDisks {
			retry.Kept = append(retry.Kept, api.Target{Namespace: old.Target.Namespace, Name: old.Target.Name, Disks: old.Target.Disks})
		}
	}
	if first.Wave == "" {
		input := first.Input
		input.VM, input.Name, input.Cutover, input.DiskTag = first.VM.ID, first.Target.Name, in.Cutover, diskTag(first, in.DeleteDisks)
		input.LeaveOutDisks = leftOut(first)
		retry.ID, retry.Import = first.ID, &input
		return retry
	}
	// With the form of a schedule's ids, the first wave's id covers this one too, in report and in retire.
	retry.ID = record.WaveFamily(first.Wave) + "-" + now.UTC().Format(time.RFC3339)
	retry.Wave = &api.Wave{APIVersion: api.WaveAPIVersion, Name: "retry", Source: first.Input.Source, Cutover: in.Cutover}
	if first.App == nil {
		retry.Wave.VMs = []api.WaveVM{waveVM(first, in.DeleteDisks)}
		return retry
	}
	app := api.App{Name: first.App.Name, After: after, Hooks: first.App.Hooks}
	for i, rec := range records {
		if i == 0 || rec.App.Tier != records[i-1].App.Tier {
			app.Tiers = append(app.Tiers, nil)
		}
		app.Tiers[len(app.Tiers)-1] = append(app.Tiers[len(app.Tiers)-1], waveVM(rec, in.DeleteDisks))
	}
	// The apps of later waves know it by its wave's name.
	retry.Wave.Name, retry.Wave.Apps = first.App.Wave, []api.App{app}
	return retry
}

// diskTag keeps the new VMDisks' names apart from those that stay.
func diskTag(rec *record.Record, deleteDisks bool) string {
	switch old := rec.LastCommitted(); {
	case old == nil:
		return rec.Input.DiskTag
	case deleteDisks:
		return old.DiskTag
	}
	return fmt.Sprint("try", rec.Forgotten+len(rec.Earlier)+2)
}

// leftOut names the disks by their files. A label or a slot may have gone to another disk since.
func leftOut(rec *record.Record) (files []string) {
	for _, disk := range rec.VM.LeftOut {
		files = append(files, disk.BaseFile())
	}
	return files
}

func waveVM(rec *record.Record, deleteDisks bool) api.WaveVM {
	in := withFlatMaps(rec)
	return api.WaveVM{VM: rec.VM.ID, Expect: api.ExpectedVM{UUID: rec.VM.InstanceUUID}, WaveOptions: api.WaveOptions{
		Namespace: in.Namespace, Name: rec.Target.Name, DiskTag: diskTag(rec, deleteDisks), StorageClass: in.StorageClass,
		Warm: &in.Warm, Engine: in.Engine, Proof: in.Proof, NoStart: &in.NoStart, ForceStopAfter: in.ForceStopAfter,
		InstanceType: in.InstanceType, InstanceProfile: in.InstanceProfile, DiskBus: in.DiskBus, Networks: in.Networks, Storage: in.Storage,
		Checks: in.Checks, OnVerifyFailure: in.OnVerifyFailure, Fence: in.Fence, Adapt: in.Adapt, RequireRehearsal: in.RequireRehearsal,
		LeaveOutDisks: leftOut(rec), Hooks: &in.Hooks, Notify: slices.Clone(in.Notify),
	}}
}

// withFlatMaps replaces the layers of maps that a VM had from its app and its wave with what they say of its own adapters and disks.
func withFlatMaps(rec *record.Record) api.ImportInput {
	in := rec.Input
	if in.Inherited == nil {
		return in
	}
	networks, storage := mapping.Networks(in, api.Maps{}), mapping.Storage(in, api.Maps{})
	in.Networks, in.Storage, in.Inherited = map[string]string{}, map[string]string{}, nil
	for _, nic := range rec.VM.NICs {
		if to := networks.Find(nic.NetworkID, nic.Network).To; to != "" {
			in.Networks[cmp.Or(nic.NetworkID, nic.Network)] = to
		}
	}
	for _, disk := range rec.VM.Disks {
		if to := storage.Find(disk.Datastore, disk.DatastoreName()).To; to != "" {
			in.Storage[cmp.Or(disk.Datastore, disk.DatastoreName())] = to
		}
	}
	return in
}
