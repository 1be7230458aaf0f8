package e2e

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/k8sclient"
)

// What a meddler's judgement reports.
const (
	secondCopy   = "vmferry started a second copy"
	usedDiskLost = "vmferry deleted a disk on which a guest ran"
	falseSuccess = "vmferry reported a success that is not so"
)

// judgement is what a meddler keeps in order to tell vmferry's faults from its own doings.
type judgement struct {
	// committed is true from a commit until the next import. expected is the source's first disk at that commit.
	committed bool
	expected  []byte
	// untrue says what has belied a success at every moment since the last step that could report one began. It is empty if nothing has.
	untrue string
	// vouched is true once the meddler has told vmferry to keep a target as it is.
	vouched bool
}

func (m *meddler) sourceBytes() []byte {
	disk, err := os.ReadFile(m.vm.Paths[0])
	assert.NoError(m.t, err)
	return disk
}

// beginStep is called after any meddling, so it sees what the step will.
func (m *meddler) beginStep(step string) {
	switch step {
	case "RequestShutdown":
		m.committed = false
	case "Commit":
		m.expected = m.sourceBytes()
	case "StartTarget":
		m.committed = true
	case "Close", "Preflight", "Reopen":
		m.untrue = m.belie()
	}
}

// belie says why the VM is not imported at this moment, or returns "".
func (m *meddler) belie() string {
	vms, err := control.VMs.In(m.kube, m.tenant).List(m.t.Context(), "")
	switch {
	case err != nil:
		return err.Error()
	case m.on():
		return "the source runs"
	case len(vms) == 0 && !m.hasTarget():
		return "there is no target"
	}
	return ""
}

// atPower is the instant at which vmferry starts a copy. The observer checks a source's start against the guests that run.
func (m *meddler) atPower(side api.Side) {
	if side == api.SideSource {
		return
	}
	guests, guestsErr := m.guests()
	vms, err := control.VMs.In(m.kube, m.tenant).List(m.t.Context(), "")
	if err = errors.Join(guestsErr, err); err != nil {
		m.t.Errorf("%s: %v", couldNotLook, err)
		return
	}
	// A start is two writes, and the second starts nothing that is not running by then.
	started := slices.ContainsFunc(vms, func(vm *control.VM) bool {
		return vm.Annotations["vmferry.io/start"] == "requested" && vm.Spec.RunStrategy == "Always"
	})
	others := slices.ContainsFunc(guests, func(vmi *control.VMI) bool { return strings.HasPrefix(vmi.Name, "vm-instance-prod-") })
	assert.False(m.t, !started && (m.on() || others), secondCopy)
}

func (m *meddler) judgeStatus(status api.ImportStatus) {
	if status.Phase != api.PhaseSucceeded || status.Error != nil || m.vouched {
		return
	}
	// Someone may have put it right while the step ran.
	if m.untrue != "" && m.belie() != "" {
		assert.Fail(m.t, falseSuccess, m.untrue)
	}
	claim, err := k8sclient.Claims.In(m.kube, m.tenant).Get(m.t.Context(), "vm-disk-"+status.Target.Disks[0])
	if assert.NotNil(m.t, claim, "%s: it has no disk (%v)", falseSuccess, err) {
		disk, err := os.ReadFile(m.Path("volumes/" + claim.Spec.VolumeName))
		assert.True(m.t, err == nil && bytes.Equal(disk, m.expected), "%s: its disk is not the source's (%v)", falseSuccess, err)
	}
}

// judge takes from the observer what only vmferry can have caused.
func (m *meddler) judge() {
	for _, seen := range m.observer.release(m.subject) {
		assert.True(m.t, seen == bothOn || strings.HasPrefix(seen, bytesLost), "%s: %s", secondCopy, seen)
	}
}

func (m *meddler) latestBackup() *corev1.ConfigMap {
	return slices.MaxFunc(m.backups, func(a, b *corev1.ConfigMap) int {
		progress := func(stored *corev1.ConfigMap) int {
			return 1000*len(readRecord(stored).Earlier) + len(readRecord(stored).Timeline)
		}
		return progress(a) - progress(b)
	})
}

// usedVolumes holds the tenant of each volume on which a guest has run, by its file.
type usedVolumes struct{ sync.Map }

func watchGuests(w *world) *usedVolumes {
	used, claims := &usedVolumes{}, control.Watch(w.Cluster, k8sclient.Claims)
	control.Watch(w.Cluster, control.VMIs).OnChange(func(vmi *control.VMI) {
		for _, volume := range vmi.Spec.Volumes {
			if claim := claims.Get(vmi.Namespace, volume.DataVolume.Name); claim != nil && vmi.Status.Phase == "Running" {
				used.Store(w.Path("volumes/"+claim.Spec.VolumeName), vmi.Namespace)
			}
		}
	})
	return used
}

// assertKept checks the volumes of one tenant, or of all. A meddler deletes no disk itself.
func (u *usedVolumes) assertKept(t *testing.T, tenant string) {
	t.Helper()
	for file, owner := range u.Range {
		if tenant == "" || owner == tenant {
			assert.FileExists(t, file.(string), "%s, in %s", usedDiskLost, owner)
		}
	}
}

func (u *usedVolumes) count() (n int) {
	for range u.Range {
		n++
	}
	return n
}
