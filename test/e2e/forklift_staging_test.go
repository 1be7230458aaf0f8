package e2e

// Like those of forklift_test.go, these tests hold for the stand-in and for the real controller.

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/k8sclient"
)

// forkliftProducts are the kinds that Forklift makes for a VM in a Plan's target namespace. It labels each with vmID.
var forkliftProducts = []anyKind{
	kind("v1", "Secret"), kind("v1", "ConfigMap"), kind("v1", "PersistentVolumeClaim"),
	kind("cdi.kubevirt.io/v1beta1", "DataVolume"), kind("kubevirt.io/v1", "VirtualMachine"),
}

// watchForklift returns where Forklift has put anything for the subject, however briefly, as "Kind in namespace".
func (s *subject) watchForklift() (places func() []string) {
	var mu sync.Mutex
	seen := map[string]bool{}
	for _, k := range forkliftProducts {
		control.Watch(s.Cluster, k).OnEvent(func(object metav1.Object) {
			if object.GetLabels()["vmID"] == s.vm.ID {
				mu.Lock()
				defer mu.Unlock()
				seen[k.Name+" in "+object.GetNamespace()] = true
			}
		})
	}
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Sorted(maps.Keys(seen))
	}
}

// passwordCopies returns the namespace of each Secret that Forklift has made for the subject and that holds the password.
func (s *subject) passwordCopies() (namespaces []string) {
	s.t.Helper()
	for _, secret := range must(k8sclient.Secrets.In(s.kube, "").List(s.t.Context(), "vmID="+s.vm.ID))(s.t) {
		if string(secret.Data["secretKey"]) == password {
			namespaces = append(namespaces, secret.Namespace)
		}
	}
	return namespaces
}

// assertForkliftLeftNothing looks in every namespace. The Job that tries the VDDK image has only the Plan's UID as a label.
func (s *subject) assertForkliftLeftNothing(plan *k8sclient.Meta) {
	s.t.Helper()
	eventually(s.t, func() error {
		for _, k := range append(slices.Clone(forkliftProducts), kind("batch/v1", "Job")) {
			for _, selector := range []string{"vmID=" + s.vm.ID, "plan=" + string(plan.UID)} {
				if left := must(k.In(s.kube, "").List(s.t.Context(), selector))(s.t); len(left) > 0 {
					return fmt.Errorf("%s %s/%s is left", k.Name, left[0].Namespace, left[0].Name)
				}
			}
		}
		return nil
	})
}

func TestForkliftWorksInStagingAndLeavesNothingThere(t *testing.T) {
	t.Parallel()
	var everyProduct []string
	for _, k := range forkliftProducts {
		everyProduct = append(everyProduct, k.Name+" in "+lab.StagingNamespace)
	}
	// wait returns the Plan of an import that waits for its approval.
	wait := func(s *subject, flags ...string) *k8sclient.Meta {
		s.start(flags...)
		assert.Empty(s.t, s.inTenant())
		found := s.owned(plans)
		require.Len(s.t, found, 1)
		return found[0]
	}
	for name, flags := range map[string][]string{"cold": nil, "warm": {"--warm"}} {
		t.Run(name, func(t *testing.T) {
			s := newSubject(t, estate.VM{Disks: twoDisks})
			places := s.watchForklift()
			plan := wait(s, flags...)
			if name == "warm" {
				assert.Equal(t, []string{lab.StagingNamespace}, s.passwordCopies(), "while it waits")
			}
			s.ok("approve", s.id)
			s.await(api.PhaseSucceeded)
			s.assertImported()
			assert.ElementsMatch(t, everyProduct, places())
			s.assertForkliftLeftNothing(plan)
		})
	}
	t.Run("warm, canceled", func(t *testing.T) {
		s := newSubject(t, estate.VM{Disks: twoDisks})
		places := s.watchForklift()
		plan := wait(s, "--warm")
		require.Equal(t, []string{lab.StagingNamespace}, s.passwordCopies())
		s.ok("cancel", s.id)
		s.assertRestored()
		assert.Subset(t, everyProduct, places())
		s.assertForkliftLeftNothing(plan)
	})
}

func TestForkliftMakesItsTargetNamespaceAndPassesOnAMapsModes(t *testing.T) {
	h := newByHand(t, estate.VM{})
	h.storageMap("modes", "replicated, accessMode: ReadWriteOnce, volumeMode: Filesystem")
	elsewhere := "elsewhere-" + h.tenant
	h.create("Plan", "it", fmt.Sprintf("{"+providerRefs+", map: {network: {name: good, namespace: NS}, storage: {name: modes, namespace: NS}}, "+
		"targetNamespace: %s, skipGuestConversion: true, vms: [{id: %s, targetPowerState: 'off'}]}", "good", elsewhere, h.vm.ID))
	h.migrate("it")
	must(h.Kubectl(t.Context(), "wait", "-n", h.tenant, "migration/it", "--for=condition=Succeeded", "--timeout", patience.String()))(t)

	claims := must(k8sclient.Claims.In(h.kube, elsewhere).List(t.Context(), "vmID="+h.vm.ID))(t)
	require.Len(t, claims, 1)
	assert.Equal(t, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, claims[0].Spec.AccessModes)
	assert.Equal(t, new(corev1.PersistentVolumeFilesystem), claims[0].Spec.VolumeMode)
}

func TestForkliftWarmImportOntoANodeLocalClass(t *testing.T) {
	s := newSubject(t, estate.VM{})
	s.ok(s.auto("--warm", "--storage-class", "local")...)
	s.assertImported()
	claim := must(k8sclient.Claims.In(s.kube, s.tenant).Get(t.Context(), "vm-disk-"+s.vm.Name+"-disk-0"))(t)
	assert.Equal(t, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, claim.Spec.AccessModes)
}
