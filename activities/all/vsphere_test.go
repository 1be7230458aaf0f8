package all_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmware/govmomi/object"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/engine/direct"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/lab/vcenter"
	"github.com/vmferry/vmferry/internal/record"
)

// newSiteOf is newSite for a VM of the test's own, which has two disks.
func newSiteOf(t *testing.T, vm estate.VM) (*site, *vcenter.VM) {
	t.Helper()
	s := newSite(t)
	if vm.Name = "own"; vm.Disks == nil {
		vm.Disks = []estate.Disk{{SizeMiB: 1}, {SizeMiB: 1}}
	}
	made, err := s.vcenter.Add(t.Context(), vm)
	require.NoError(t, err)
	imp := s.importing()
	imp.Record.VM.ID = made.ID
	imp.Record.VM, err = imp.LiveVM(t.Context())
	require.NoError(t, err)
	s.vmID, s.ref.Record = made.ID, imp.Record.Name()
	_, err = s.worker.Records().Take(t.Context(), imp.Record, nil)
	require.NoError(t, err)
	return s, made
}

func (s *site) importing() *execution.Import {
	return (&execution.Run{Worker: s.worker}).On(s.record())
}

// failure is call for a test of what an error says.
func failure[In, Out any](s *site, d activities.Definition[In, Out], in In) error {
	_, err := s.env.ExecuteActivity(d.Name, in)
	return err
}

// recheck is for a test of what the source is refused for. This cluster has no catalog, so a source that passes gets another error.
func (s *site) recheck() error {
	s.worker.Allowed = []string{"*"}
	s.Apply("namespaces//tenant-a", `{}`)
	return failure(s, activities.Recheck, activities.RecheckInput{Ref: s.ref})
}

func TestWhatWouldRefuseAnExportIsFoundBeforeTheShutdown(t *testing.T) {
	for name, c := range map[string]struct {
		vm   estate.VM
		want string
	}{
		"an ISO that is gone":          {estate.VM{ISO: estate.Missing}, `DeviceUnsupported.*\.iso.*Eject`},
		"a floppy that is gone":        {estate.VM{Floppy: estate.Missing}, `DeviceUnsupported.*\.flp`},
		"an ISO that cannot be seen":   {estate.VM{ISO: estate.Present, Denied: []string{"Datastore.Browse"}}, `DeviceUnsupported.*Datastore\.Browse`},
		"a disabled export":            {estate.VM{Fault: estate.ExportDisabled}, "VMNotImportable.*disabled"},
		"the same on a VM that is off": {estate.VM{Fault: estate.ExportDisabled, PoweredOn: new(false)}, "VMNotImportable.*disabled"},
		"sectors of 4 KiB":             {estate.VM{Disks: []estate.Disk{{SizeMiB: 1}, {SizeMiB: 1, Native4K: true}}}, "DiskUnsupported.*4 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := newSiteOf(t, c.vm)
			assert.Regexp(t, c.want, s.recheck())
		})
	}
}

func TestAVMThatCanBeExportedIsNotRefusedAndGetsNoLease(t *testing.T) {
	for _, on := range []bool{true, false} {
		s, vm := newSiteOf(t, estate.VM{ISO: estate.Present, Floppy: estate.Present, PoweredOn: &on})
		_, err := direct.Engine{}.Check(t.Context(), s.importing())
		require.NoError(t, err)
		assert.Empty(t, s.vcenter.Exports(vm.ID))
		require.NoError(t, s.vcenter.DeleteMedia(vm))
		assert.Regexp(t, "DeviceUnsupported", s.recheck())
	}
}

func TestOnlyVDDKIsStoppedByAnIndependentDisk(t *testing.T) {
	s, _ := newSiteOf(t, estate.VM{Disks: []estate.Disk{{SizeMiB: 1}, {SizeMiB: 1, Independent: true}}})
	assert.NotRegexp(t, "DiskUnsupported", s.recheck())
}

func TestASourceThatWaitsOnAQuestionIsNotRunning(t *testing.T) {
	s, vm := newSiteOf(t, estate.VM{SerialFile: true})
	s.worker.Timing.Step = time.Second
	s.shutDown()
	must(s, activities.TurnBack, activities.GoBackInput{Ref: s.ref})
	// The second try finds the power state on.
	for range 2 {
		err := failure(s, activities.RestoreSource, s.ref)
		require.Error(t, err)
		assert.Regexp(t, `already exists\. Do you want.*Append, Replace, Cancel.*govc vm\.question`, err)
	}
	require.Zero(t, s.record().Shutdown.RestoredAt)
	live, err := s.vcenter.Properties(t.Context(), vm.ID)
	require.NoError(t, err)
	require.NoError(t, s.vcenter.Object(vm.ID).Answer(t.Context(), live.Runtime.Question.Id, "0"))
	assert.True(t, must(s, activities.RestoreSource, s.ref).Running)
}

func TestAPendingQuestionStopsAnImportBeforeItsShutdown(t *testing.T) {
	s, vm := newSiteOf(t, estate.VM{SerialFile: true})
	source := s.vcenter.Object(vm.ID)
	_, err := s.vcenter.Task(t.Context(), func() (*object.Task, error) { return source.PowerOff(t.Context()) })
	require.NoError(t, err)
	_, err = source.PowerOn(t.Context())
	require.NoError(t, err)
	assert.Regexp(t, "VMNotImportable.*already exists", s.recheck())
}

func TestADiskIsKnownByItsOwnIdentity(t *testing.T) {
	swap := func(how vcenter.Swap) func(*site, *vcenter.VM) error {
		return func(s *site, vm *vcenter.VM) error { return s.vcenter.SwapDisk(vm, 1, how) }
	}
	move := func(s *site, vm *vcenter.VM) error { return s.vcenter.MoveDisk(s.t.Context(), vm, 1, "archive") }
	for name, c := range map[string]struct {
		change func(*site, *vcenter.VM) error
		same   bool
	}{
		"another disk":             {change: swap(vcenter.Swap{})},
		"another of the same name": {change: swap(vcenter.Swap{SameName: true})},
		"its clone":                {change: swap(vcenter.Swap{Clone: true})},
		"a storage move":           {change: move, same: true},
	} {
		t.Run(name, func(t *testing.T) {
			s, vm := newSiteOf(t, estate.VM{})
			s.shutDown()
			require.NoError(t, c.change(s, vm))
			if !c.same {
				s.change(func(rec *record.Record) { rec.Transfer.Seal("db-disk-1", "of the first disk", rec.Target.Disks) })
				s.worker.Timing.Stall = 100 * time.Millisecond
				assert.Equal(t, api.CodeSourceChanged, refusal(s, direct.CopyDisks, s.ref), "a copy that resumes")
			}
			rec := s.change(func(rec *record.Record) {
				rec.Commit()
				rec.Retiring, rec.Holder = rec.Holder, nil
			})
			// This site has no target, which is the next thing that a destruction looks at.
			want := map[bool]api.Code{true: api.CodeTargetUnhealthy, false: api.CodeSourceChanged}[c.same]
			assert.Equal(t, want, refusal(s, activities.DestroySource, activities.RetireInput{
				Ref: s.ref, Input: api.RetireInput{Destroy: true, ConfirmName: rec.VM.Name, Hold: "0s", DiscardChanges: true},
			}))
		})
	}
}
