package all_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/testkit/memkube"
)

const (
	firstDisk  = "datavolumes/vmferry-staging/vmferry-0123456789-disk-0"
	secondDisk = "datavolumes/vmferry-staging/vmferry-0123456789-disk-1"
)

// newUpload is a site whose disks come as files, so that no ESXi host is asked. Its CDI makes every new DataVolume ready.
func newUpload(t *testing.T) *site {
	t.Helper()
	s := newSite(t)
	s.change(func(rec *record.Record) { rec.Transfer.Files = "fingerprint" })
	s.AfterWrite = func(write string) {
		if created, ok := strings.CutPrefix(write, "POST datavolumes/"); ok {
			s.Apply("datavolumes/"+created, `status: {phase: UploadReady}`)
		}
	}
	return s
}

func TestVolumesWaitInStagingAndTheTenantGetsNothing(t *testing.T) {
	s := newUpload(t)
	prepared := must(s, activities.PrepareDisks, s.ref)
	assert.Equal(t, api.UploadDisk{Name: "db-disk-1", Namespace: "vmferry-staging", Claim: "vmferry-0123456789-disk-1", UID: s.UID(secondDisk)}, prepared.Disks[1])
	assert.Equal(t, []string{firstDisk, secondDisk}, s.Keys("datavolumes/"))
	assert.Equal(t, "2Mi", s.Field(secondDisk, "spec", "storage", "resources", "requests", "storage"))
	assert.Empty(t, s.Keys("/tenant-a/"))
	assert.Equal(t, prepared, must(s, activities.PrepareDisks, s.ref))
	must(s, activities.DeleteTransfer, s.ref)
	assert.Empty(t, s.Keys("/vmferry-staging/"))
}

func TestOnlyVolumesThatNoLongerServeAreReplaced(t *testing.T) {
	sealSecond := func(rec *record.Record) { rec.Transfer.Seal("db-disk-1", "sum", rec.Target.Disks) }
	for name, c := range map[string]struct {
		change func(*record.Record)
		want   string
	}{
		"one that we filled":         {sealSecond, "kept"},
		"one that a stranger filled": {func(*record.Record) {}, "replaced"},
		"one whose disk has grown":   {func(rec *record.Record) { sealSecond(rec); rec.VM.Disks[1].Bytes *= 2 }, "replaced"},
		"one whose disk the VM lacks": {func(rec *record.Record) {
			sealSecond(rec)
			rec.VM.Disks, rec.Target.Disks = rec.VM.Disks[:1], rec.Target.Disks[:1]
		}, "gone"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newUpload(t)
			before := must(s, activities.PrepareDisks, s.ref).Disks
			s.Apply(secondDisk, `status: {phase: Succeeded}`)
			s.change(c.change)
			must(s, activities.PrepareDisks, s.ref)
			got := map[string]string{"": "gone", before[1].UID: "kept"}[s.UID(secondDisk)]
			if got == "" {
				got = "replaced"
			}
			assert.Equal(t, c.want, got)
			assert.Equal(t, c.want == "kept", s.record().Transfer.Sealed("db-disk-1"))
			assert.Equal(t, before[0].UID, s.UID(firstDisk))
		})
	}
}

func TestALateAttemptTouchesNoVolumeOnceTheCopyIsDone(t *testing.T) {
	s := newUpload(t)
	must(s, activities.PrepareDisks, s.ref)
	s.change(func(rec *record.Record) { rec.NoteCopied(nil) })
	s.Remove(firstDisk)
	s.OnWrite = func(write string) memkube.Fault {
		t.Error("it wrote:", write)
		return memkube.None
	}
	assert.Equal(t, api.CodeTransferCanceled, refusal(s, activities.PrepareDisks, s.ref))
}

func TestADiskThatNobodyVouchedForIsNotHandedOff(t *testing.T) {
	s := newUpload(t)
	must(s, activities.PrepareDisks, s.ref)
	s.Apply(firstDisk, `status: {phase: Succeeded}`)
	s.Apply(secondDisk, `status: {phase: Succeeded}`)
	require.Equal(t, api.CodeDisksMissing, refusal(s, activities.HandOffDisks, s.ref))
	assert.Equal(t, record.Copying, s.record().Stage)
	assert.Empty(t, s.Keys("/tenant-a/"))
}

func TestAnImportKeepsItsStagingNamespaceWhenTheWorkersChanges(t *testing.T) {
	s := newUpload(t)
	s.change(func(rec *record.Record) { rec.Transfer.Staging = "vmferry-staging" })
	s.worker.Staging = "elsewhere"
	must(s, activities.PrepareDisks, s.ref)
	assert.Equal(t, []string{firstDisk, secondDisk}, s.Keys("datavolumes/"))
}
