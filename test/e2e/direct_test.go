package e2e

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cdi"
	"github.com/vmferry/vmferry/internal/lab"
	labcdi "github.com/vmferry/vmferry/internal/lab/cdi"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/lab/process"
	"github.com/vmferry/vmferry/internal/lab/vcenter"
	"github.com/vmferry/vmferry/internal/testkit/qemutest"
	"github.com/vmferry/vmferry/k8sclient"
)

// The worker sends a megabyte at a time, so a disk must be larger to be caught in mid-stream.
var (
	streamedDisk = []estate.Disk{{SizeMiB: 6}}
	streamTime   = estate.Duration(6 * time.Second)
)

func (s *subject) direct(flags ...string) []string {
	return s.auto(append([]string{"--engine", api.EngineDirect}, flags...)...)
}

// exportOutcomes says how each of the VM's leases ended.
func (s *subject) exportOutcomes() (outcomes []string) {
	for _, export := range s.VCenter.Exports(s.vm.ID) {
		outcomes = append(outcomes, export.Outcome)
	}
	return outcomes
}

// accepted lists the uploads that CDI took whole, as the disk's number and the formats found.
func (s *subject) accepted() (found []string) {
	for _, upload := range s.uploads() {
		if upload.Accepted {
			found = append(found, upload.Claim[len(upload.Claim)-1:]+":"+strings.Join(upload.Formats, "+"))
		}
	}
	slices.Sort(found)
	return found
}

func (s *subject) assertChecksums(status api.ImportStatus, order ...int) {
	s.t.Helper()
	require.Len(s.t, status.Checksums, len(s.vm.Paths))
	for i, sum := range status.Checksums {
		from := i
		if order != nil {
			from = order[i]
		}
		assert.Equal(s.t, api.Checksum{Disk: status.Target.Disks[i], SHA256: fmt.Sprintf("%x", sha256.Sum256(must(os.ReadFile(s.vm.Paths[from]))(s.t)))}, sum)
		assert.Contains(s.t, s.storedRecord().Data["record.json"], sum.SHA256)
	}
}

// relay passes connections on to an address, and can cut them.
type relay struct {
	address string
	mu      sync.Mutex
	open    []net.Conn
}

func newRelay(t *testing.T, to string) *relay {
	t.Helper()
	listener := must(net.Listen("tcp", process.Loopback(0)))(t)
	r := &relay{address: listener.Addr().String()}
	t.Cleanup(func() { _ = listener.Close(); r.cut() })
	go func() {
		for in, err := listener.Accept(); err == nil; in, err = listener.Accept() {
			out, err := net.Dial("tcp", to)
			if err != nil {
				_ = in.Close()
				continue
			}
			r.mu.Lock()
			r.open = append(r.open, in, out)
			r.mu.Unlock()
			go func() { _, _ = io.Copy(in, out); _ = in.Close() }()
			go func() { _, _ = io.Copy(out, in); _ = out.Close() }()
		}
	}()
	return r
}

func (r *relay) cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, connection := range r.open {
		_ = connection.Close()
	}
}

func TestDirectImportWaitsWithItsDisksReadyAndKeepsItsEngine(t *testing.T) {
	s := newSubject(t, estate.VM{Ports: []uint16{8080}, Disks: []estate.Disk{
		{SizeMiB: 1, Controller: "sata0"}, {SizeMiB: 1, Controller: "scsi2"}, {SizeMiB: 1, Controller: "scsi0"}, {SizeMiB: 2, Controller: "nvme0", Boot: true},
	}})
	require.Zero(t, s.addSource(password, "--ca-file", s.Path("ca.crt")).exit)
	// The tenant needs room for the disks, and none for CDI's scratch space.
	s.apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: tight}, spec: {hard: {requests.storage: 5Mi, persistentvolumeclaims: "4"}}}`)
	status := s.start("--check", "http:8080/")
	assert.Equal(t, []string{api.EngineDirect, "the source has no VDDK image"}, []string{status.Engine, status.EngineReason})
	volumes := must(control.DataVolumes.In(s.kube, lab.StagingNamespace).List(t.Context(), s.ownerLabel()))(t)
	require.Len(t, volumes, 4)
	for _, volume := range volumes {
		assert.Equal(t, "UploadReady", volume.Status.Phase)
	}
	assert.Empty(t, s.exportOutcomes())
	assert.Empty(t, s.inTenant())

	// Whatever someone else puts on a waiting disk must not pass for the copy.
	proxy := must(cdi.Access{}.Find(t.Context(), s.kube))(t)
	require.NoError(t, proxy.Upload(t.Context(), lab.StagingNamespace, volumes[1].Name, func(to io.Writer) error {
		_, err := to.Write(make([]byte, 4096))
		return err
	}))
	require.Zero(t, s.addSource(password, s.goodSourceFlags()...).exit)
	s.write("written while the import waited")
	s.ok("approve", s.id)
	status = s.await(api.PhaseSucceeded)
	assert.Equal(t, api.EngineDirect, status.Engine)
	s.assertImported(3, 2, 1, 0)
	s.assertChecksums(status, 3, 2, 1, 0)
	assert.Equal(t, []string{"0:zst+raw", "1:raw", "1:zst+raw", "2:zst+raw", "3:zst+raw"}, s.accepted())
	assert.Equal(t, []string{vcenter.ExportCompleted}, s.exportOutcomes())
	s.saveHistory("direct")
}

func TestDirectImportFollowsADiskThatGrewWhileItWaited(t *testing.T) {
	s := newSubject(t, estate.VM{Disks: twoDisks})
	s.start("--engine", api.EngineDirect)
	disk := must(s.VCenter.Object(s.vm.ID).Device(t.Context()))(t).SelectByType((*types.VirtualDisk)(nil))[0].(*types.VirtualDisk)
	disk.CapacityInBytes, disk.CapacityInKB = 3<<20, 3<<10
	content := must(os.ReadFile(s.vm.Paths[0]))(t)
	s.admin(func(ctx context.Context, vm *object.VirtualMachine) (*object.Task, error) {
		return vm.Reconfigure(ctx, types.VirtualMachineConfigSpec{DeviceChange: []types.BaseVirtualDeviceConfigSpec{
			&types.VirtualDeviceConfigSpec{Operation: types.VirtualDeviceConfigSpecOperationEdit, Device: disk},
		}})
	})
	require.NoError(t, os.WriteFile(s.vm.Paths[0], slices.Repeat(content, 3), 0o600))
	s.ok("approve", s.id)
	assert.Contains(t, fmt.Sprint(s.await(api.PhaseSucceeded).Notices), "planned again before the shutdown")
	s.assertImported()
}

func TestADiskThatLooksLikeAnImageIsPassedThrough(t *testing.T) {
	nested := filepath.Join(t.TempDir(), "nested.qcow2")
	qemutest.Run(t, "create", "-f", "qcow2", nested, "8M")
	require.NoError(t, os.Truncate(nested, 3<<20))
	s := newSubject(t, estate.VM{Disks: []estate.Disk{{SizeMiB: 1}, {File: nested}}})
	status := s.ok(s.direct()...)
	s.assertImported()
	s.assertChecksums(status)
	assert.Equal(t, []string{"0:zst+raw", "1:vmdk"}, s.accepted())
}

// vmware/pyvmomi#333
func TestAnExportLeaseOnASlowDiskIsKeptAliveToTheEnd(t *testing.T) {
	s := newSubject(t, estate.VM{CopyTime: estate.Duration(12 * time.Second), LeaseTimeout: estate.Duration(4 * time.Second)})
	assert.Empty(t, s.ok(s.direct()...).Notices)
	s.assertImported()
	assert.Equal(t, []string{vcenter.ExportCompleted}, s.exportOutcomes())
}

func TestAFailedDiskIsSentAgainAndAFinishedOneIsKept(t *testing.T) {
	s := newSubject(t, estate.VM{Disks: []estate.Disk{{SizeMiB: 4}, {SizeMiB: 1}}, Fault: estate.FirstDiskFailsOnce})
	status := s.ok(s.direct()...)
	assert.Contains(t, fmt.Sprint(status.Notices), "could not be read from the ESXi host")
	s.assertImported()
	s.assertChecksums(status)
	exports := s.VCenter.Exports(s.vm.ID)
	require.Equal(t, []string{vcenter.ExportAborted, vcenter.ExportCompleted}, s.exportOutcomes())
	assert.ElementsMatch(t, s.vm.Files, exports[0].Downloads)
	assert.Equal(t, s.vm.Files[:1], exports[1].Downloads)
}

func TestADirectCopyThatCannotFinishRestoresTheSource(t *testing.T) {
	t.Parallel()
	for fault, want := range map[string]api.Error{
		estate.ExportEndsEarly: {Code: api.CodeTransferFailed, Message: "the VMDK ends early"},
		estate.TransferStalls:  {Code: api.CodeTransferStalled, Message: "No byte of disk"},
	} {
		t.Run(fault, func(t *testing.T) {
			s := newSubject(t, estate.VM{Disks: streamedDisk, Fault: fault})
			message := s.fails(want.Code, s.direct()...).Error.Message
			assert.Contains(t, message, want.Message)
			if fault == estate.ExportEndsEarly {
				assert.Regexp(t, `The log of Pod cdi-upload-\S+ ended: .*Saving stream failed`, message)
			}
			assert.NotContains(t, message, "/nfc/", "a download's URL holds a ticket")
			s.assertRestored()
			assert.NotEmpty(t, s.uploads())
			assert.Empty(t, s.accepted())
			assert.Equal(t, []string{vcenter.ExportAborted}, slices.Compact(s.exportOutcomes()))
		})
	}
}

func TestAnExportThatVCenterRefusesIsFoundByThePreflight(t *testing.T) {
	s := newSubject(t, estate.VM{Fault: estate.ExportDisabled})
	s.fails(api.CodeVMNotImportable, s.direct()...)
	s.assertUntouched()
}

func TestCuttingEitherConnectionEndsInACorrectDisk(t *testing.T) {
	s := newSubject(t, estate.VM{Disks: streamedDisk, CopyTime: streamTime})
	host := newRelay(t, s.VCenter.HostAddress)
	require.Zero(t, s.addSource(password, "--ca-file", s.Path("ca.crt"), "--host-address", "ESX-1="+host.address).exit)
	s.ok(s.auto("--detach")...)
	inMidStream := func(try int) {
		eventually(t, func() error {
			if uploads := s.uploads(); len(uploads) < try {
				return errors.New("the upload has not begun")
			}
			return nil
		})
	}
	inMidStream(1)
	host.cut()
	inMidStream(2)
	require.Equal(t, 1, s.CDI.Cut(s.stagedPrefix()))
	status := s.await(api.PhaseSucceeded)
	assert.Regexp(t, "Try 1 .* read from the ESXi host.*Try 2 .* could not be sent", fmt.Sprint(status.Notices))
	s.assertImported()
	s.assertChecksums(status)
}

func TestCancelInMidStreamReleasesTheLeaseAndKeepsNoVolume(t *testing.T) {
	s := newSubject(t, estate.VM{Disks: streamedDisk})
	retaining := "retain-" + s.tenant
	s.apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: ` + retaining + `}, provisioner: files.lab.vmferry.io, reclaimPolicy: Retain}`)
	// The limit is what makes this copy slow.
	require.Zero(t, s.addSource(password, "--ca-file", s.Path("ca.crt"), "--bandwidth-limit", "2Mbit/s").exit)
	s.ok(s.auto("--detach", "--storage-class", retaining)...)
	s.awaitCopying()
	s.ok("cancel", s.id)
	s.assertRestored()
	assert.Equal(t, []string{vcenter.ExportAborted}, s.exportOutcomes())
	assert.Empty(t, s.accepted())
}

func TestDirectRefusalsComeBeforeTheShutdown(t *testing.T) {
	t.Parallel()
	refused := func(s *subject, code api.Code, says string, flags ...string) {
		s.t.Helper()
		message := s.fails(code, s.direct(flags...)...).Error.Message
		assert.Contains(s.t, message, says)
		assert.Zero(s.t, s.record().count("shutdown requested"))
		s.assertRestored()
	}
	t.Run("a host that does not answer", func(t *testing.T) {
		s := newSubject(t, estate.VM{})
		closed := process.Loopback(must(process.FreePorts(1))(t)[0])
		require.Zero(t, s.addSource(password, "--insecure", "--host-address", "esx-1="+closed).exit)
		refused(s, api.CodeHostUnreachable, "--host-address")
	})
	t.Run("another server at the host's address", func(t *testing.T) {
		s := newSubject(t, estate.VM{})
		require.Zero(t, s.addSource(password, "--ca-file", s.Path("ca.crt"), "--host-address", "esx-1="+strings.TrimPrefix(s.InventoryURL, "https://")).exit)
		refused(s, api.CodeSourceUntrusted, "not that of ESXi host esx-1")
	})
	t.Run("no right to export", func(t *testing.T) {
		refused(newSubject(t, estate.VM{Denied: []string{"VApp.Export"}}), api.CodePermissionDenied, "VApp.Export")
	})
	t.Run("a vTPM", func(t *testing.T) {
		refused(newSubject(t, estate.VM{TPM: true}), api.CodeDeviceUnsupported, "--engine forklift")
	})
	t.Run("disks on different nodes", func(t *testing.T) {
		s := newSubject(t, estate.VM{Disks: twoDisks})
		s.start("--engine", api.EngineDirect, "--storage-class", "local")
		for i, claim := range must(k8sclient.Claims.In(s.kube, lab.StagingNamespace).List(t.Context(), s.ownerLabel()))(t) {
			must(k8sclient.Volumes.In(s.kube, "").Merge(t.Context(), claim.Spec.VolumeName, fmt.Sprintf(
				`{"spec":{"nodeAffinity":{"required":{"nodeSelectorTerms":[{"matchExpressions":[{"key":%q,"operator":"In","values":["node-%d"]}]}]}}}}`, corev1.LabelHostname, i)))(t)
		}
		s.ok("approve", s.id)
		assert.Contains(t, s.await(api.PhaseFailed).Error.Message, "different nodes")
		assert.Zero(t, s.record().count("shutdown requested"))
		s.assertRestored()
	})
}

func TestALabWithoutVDDKAndAWorkerThatDiesInMidStream(t *testing.T) {
	w := ownWorld(t, lab.Options{NoWorker: true, Estate: estate.Estate{VDDK: no}})
	worker := w.startWorker(t, "first", "--log-level", "debug")
	slow := estate.VM{Disks: streamedDisk, CopyTime: streamTime}
	plain, resumed, canceled := w.subject(t, estate.VM{Disks: twoDisks}), w.subject(t, slow), w.subject(t, slow)
	slow.Denied, slow.LeaseTimeout = []string{"Global.CancelTask"}, estate.Duration(12*time.Second)
	unprivileged := w.subject(t, slow)
	// Its small disk is finished when the worker dies, and its lease runs out before the next worker comes.
	touched := w.subject(t, estate.VM{Disks: twoDisks, Fault: estate.FirstDiskStallsOnce, LeaseTimeout: estate.Duration(2 * time.Second)})
	caught := []*subject{resumed, canceled, unprivileged, touched}
	for _, s := range caught {
		s.ok(s.importArgs("--detach")...)
	}
	status := plain.ok("import", plain.vm.Name, "--source", lab.Source, "-n", plain.tenant, "--cutover", "auto")
	assert.Equal(t, "replicated", status.Target.StorageClass)
	plain.assertImported()
	assert.Contains(t, fmt.Sprint(unprivileged.await(api.PhaseAwaitingCutover).Warnings), "Global.CancelTask")

	touched.signal(api.SignalCutover, nil)
	touched.until(func(api.ImportStatus) bool { return touched.accepted() != nil })
	for _, s := range caught[:3] {
		s.signal(api.SignalCutover, nil)
	}
	eventually(t, func() error {
		if slices.ContainsFunc(caught, func(s *subject) bool { return s.uploads() == nil }) {
			return errors.New("an upload has not begun")
		}
		return nil
	})
	worker.Kill()
	canceled.signal(api.SignalCancel, nil)
	unprivileged.signal(api.SignalCancel, nil)
	eventually(t, func() error {
		_, err := w.VCenter.Task(t.Context(), func() (*object.Task, error) { return w.VCenter.Object(touched.vm.ID).PowerOn(t.Context()) })
		return err
	})
	require.NoError(t, os.WriteFile(touched.vm.Paths[1], slices.Repeat([]byte("new!"), 2<<20/4), 0o600))
	touched.admin(powerOff)
	w.startWorker(t, "second")

	for _, s := range []*subject{resumed, touched} {
		status := s.await(api.PhaseSucceeded)
		s.assertImported()
		s.assertChecksums(status)
	}
	assert.Equal(t, []string{vcenter.ExportCanceled, vcenter.ExportCompleted}, resumed.exportOutcomes())
	for s, outcome := range map[*subject]string{canceled: vcenter.ExportCanceled, unprivileged: vcenter.ExportTimedOut} {
		s.await(api.PhaseCanceled)
		s.assertRestored()
		assert.Equal(t, []string{outcome}, s.exportOutcomes())
	}
	assert.Empty(t, must(w.Kubectl(t.Context(), "get", "providers,plans,migrations,networkmaps,storagemaps", "-A", "-o", "name"))(t))
	log := string(must(os.ReadFile(worker.Log))(t))
	for _, secret := range []string{labcdi.TokenPrefix, "/nfc/"} {
		assert.NotContains(t, log+w.history(t, plain.id, "").String()+plain.storedRecord().String(), secret)
	}
}
