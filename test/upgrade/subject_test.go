package upgrade

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/lab/vcenter"
	"github.com/vmferry/vmferry/k8sclient"
)

// smallDisk is the size of a subject's first disk. Its second is larger, and is the one that stalls.
const smallDisk = 1 << 20

var serial atomic.Int64

// subject is one VM with a tenant of its own.
type subject struct {
	*trial
	vm         *vcenter.VM
	tenant, id string
	// flags choose the import's engine and mode.
	flags []string
	// outcome is what the report should say of the import. It stays empty for one that has no record.
	outcome api.Phase
	// bothOn is set by the observer.
	bothOn atomic.Bool
}

func (r *trial) newSubject(vm estate.VM) *subject {
	t := r.t
	t.Helper()
	// The numbers are of one width, so that no name is part of another.
	n := serial.Add(1)
	if vm.Name = fmt.Sprintf("guest-%03d", n); vm.Disks == nil {
		vm.Disks = []estate.Disk{{SizeMiB: 1}, {SizeMiB: 2}}
	}
	s := &subject{trial: r, vm: must(r.VCenter.Add(t.Context(), vm))(t), tenant: fmt.Sprintf("tenant-%03d", n)}
	s.id = api.ImportID(lab.Source, s.vm.ID)
	must(k8sclient.Namespaces.In(r.kube, "").Create(t.Context(), &k8sclient.Meta{ObjectMeta: metav1.ObjectMeta{Name: s.tenant}}))(t)
	t.Logf("%s is imported into %s as %s", vm.Name, s.tenant, s.id)
	t.Cleanup(func() { require.False(t, s.bothOn.Load(), "both copies of %s were seen on", vm.Name) })
	r.mu.Lock()
	defer r.mu.Unlock()
	r.subjects = append(r.subjects, s)
	return s
}

func (s *subject) on() bool { return s.VCenter.On(s.vm.ID) }

// write is the running guest changing its disks, which a copy made earlier then lacks.
func (s *subject) write() {
	s.t.Helper()
	require.True(s.t, s.on(), "only a running guest writes")
	for _, path := range s.vm.Paths {
		disk := must(os.OpenFile(path, os.O_WRONLY, 0))(s.t)
		_, err := disk.WriteAt([]byte("written just before the shutdown"), 4096)
		require.NoError(s.t, errors.Join(err, disk.Close()))
	}
}

// until waits for a status. It fails at once if the import ends otherwise.
func (s *subject) until(reached func(api.ImportStatus) bool) (status api.ImportStatus) {
	s.t.Helper()
	eventually(s.t, func() error {
		run, err := s.starter.Find(s.t.Context(), s.id)
		if err == nil {
			status, err = s.starter.Status(s.t.Context(), run)
		}
		if err != nil || reached(status) {
			return err
		}
		require.False(s.t, status.Phase.Ended(), "the import has ended: %s", control.JSON(status))
		return fmt.Errorf("the import is at %s", control.JSON(status))
	})
	return status
}

func (s *subject) await(phase api.Phase) api.ImportStatus {
	s.t.Helper()
	return s.until(func(status api.ImportStatus) bool { return status.Phase == phase })
}

// record returns the ConfigMap of a VM's record, and the key that labels its import's objects.
func (s *subject) record() (stored *corev1.ConfigMap, key string) {
	s.t.Helper()
	name := "record-" + s.VCenter.Client.ServiceContent.About.InstanceUuid + "-" + s.vm.ID
	stored = must(control.ConfigMaps.In(s.kube, lab.ControlNamespace).Get(s.t.Context(), name))(s.t)
	require.NotNil(s.t, stored, name)
	var rec struct{ Key string }
	require.NoError(s.t, json.Unmarshal([]byte(stored.Data["record.json"]), &rec))
	return stored, rec.Key
}

// holdAt has the gate hold the request that has these parts and names the tenant, once the source is off.
// It returns the wait for that request.
func (s *subject) holdAt(method string, parts ...string) (await func()) {
	return s.holdIf(func(r request) bool { return r.is(method, s.tenant) && r.is(method, parts...) && !s.on() })
}

func (s *subject) holdIf(matches func(request) bool) (await func()) {
	var held atomic.Bool
	s.gate.hold(func(r request) bool {
		matched := matches(r)
		held.CompareAndSwap(false, matched)
		return matched
	})
	return func() {
		s.t.Helper()
		s.until(func(api.ImportStatus) bool { return held.Load() })
	}
}

// stallSecondDisk returns the wait for the first disk to be whole while the second is on its way.
// It stalls the copies that are made while the source is on, or else those made while it is off.
func (s *subject) stallSecondDisk(sourceOn bool) (await func()) {
	var stalled atomic.Bool
	resume := s.CDI.Stall(func(claim *corev1.PersistentVolumeClaim) bool {
		matched := claim.Namespace == s.tenant && claim.Spec.Resources.Requests.Storage().Value() > smallDisk && s.on() == sourceOn
		stalled.CompareAndSwap(false, matched)
		return matched
	})
	s.t.Cleanup(resume)
	s.stalls = append(s.stalls, resume)
	return func() {
		s.t.Helper()
		s.until(func(api.ImportStatus) bool {
			for _, volume := range must(control.DataVolumes.In(s.kube, s.tenant).List(s.t.Context(), ""))(s.t) {
				if volume.Status.Phase == "Succeeded" || volume.Status.Phase == "Paused" {
					return stalled.Load()
				}
			}
			return false
		})
	}
}
