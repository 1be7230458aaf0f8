package upgrade

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/k8sclient"
)

type anyKind = k8sclient.Kind[k8sclient.Meta]

func kind(apiVersion, name string) anyKind {
	return anyKind{APIVersion: apiVersion, Name: name, Resource: strings.ToLower(name) + "s"}
}

var (
	plans = kind("forklift.konveyor.io/v1beta1", "Plan")
	// controlKinds are what an import makes in the control namespace and must remove.
	controlKinds = []anyKind{
		plans, kind(plans.APIVersion, "Migration"), kind(plans.APIVersion, "NetworkMap"), kind(plans.APIVersion, "StorageMap"), kind("coordination.k8s.io/v1", "Lease"),
	}
	// copyKinds are what an import makes in a tenant or in staging.
	copyKinds = []anyKind{
		kind("apps.cozystack.io/v1alpha1", "VMInstance"), kind("apps.cozystack.io/v1alpha1", "VMDisk"), kind("kubevirt.io/v1", "VirtualMachine"),
		kind("cdi.kubevirt.io/v1beta1", "DataVolume"), kind("v1", "PersistentVolumeClaim"), kind("v1", "Secret"), kind("v1", "ConfigMap"), kind("batch/v1", "Job"),
	}
)

// objectsIn lists a namespace as Kind/name. Volumes are listed by their claims' names, even if those are gone.
func (w *world) objectsIn(t *testing.T, namespace string, kinds []anyKind) (found []string) {
	t.Helper()
	for _, k := range kinds {
		for _, object := range must(k.In(w.kube, namespace).List(t.Context(), ""))(t) {
			found = append(found, k.Name+"/"+object.Name)
		}
	}
	for _, volume := range must(k8sclient.Volumes.In(w.kube, "").List(t.Context(), ""))(t) {
		if claim := volume.Spec.ClaimRef; claim != nil && claim.Namespace == namespace {
			found = append(found, "PersistentVolume/"+claim.Name)
		}
	}
	slices.Sort(found)
	return found
}

func (s *subject) inventory() []string { return s.objectsIn(s.t, s.tenant, copyKinds) }

// awaitOnly waits for Kubernetes' own garbage collection, which follows an import's end.
func (w *world) awaitOnly(t *testing.T, namespace string, want ...string) {
	t.Helper()
	slices.Sort(want)
	eventually(t, func() error {
		if found := w.objectsIn(t, namespace, copyKinds); !slices.Equal(found, want) {
			return fmt.Errorf("%s holds %v, and should hold %v", namespace, found, want)
		}
		return nil
	})
}

func (s *subject) ends(outcome api.Phase) {
	s.t.Helper()
	s.await(outcome)
	s.outcome = outcome
	assert.Nil(s.t, must(s.VCenter.Properties(s.t.Context(), s.vm.ID))(s.t).Snapshot, "the source's snapshots")
}

func (s *subject) instances() []*control.VMI {
	s.t.Helper()
	return must(control.VMIs.In(s.kube, s.tenant).List(s.t.Context(), ""))(s.t)
}

func (s *subject) assertImported() {
	s.t.Helper()
	s.ends(api.PhaseSucceeded)
	assert.False(s.t, s.on(), "the source should be off")
	running := s.instances()
	require.Len(s.t, running, 1, "the target should run")
	assert.Equal(s.t, "Running", running[0].Status.Phase)
	s.assertTarget("Always")
}

func (s *subject) assertRolledBack() {
	s.t.Helper()
	s.ends(api.PhaseRolledBack)
	assert.True(s.t, s.on(), "the source should run")
	assert.Empty(s.t, s.instances(), "the target should be halted")
	s.assertTarget("Halted")
}

func (s *subject) assertUndone(outcome api.Phase) {
	s.t.Helper()
	s.ends(outcome)
	s.assertOnlyTheSourceIsLeft()
}

func (s *subject) assertOnlyTheSourceIsLeft() {
	s.t.Helper()
	assert.Equal(s.t, estate.On(s.vm.PoweredOn), s.on(), "whether the source runs")
	s.awaitOnly(s.t, s.tenant)
}

// assertTarget checks that the tenant holds one VMInstance and nothing else, whose volumes hold the source's disks.
func (s *subject) assertTarget(runStrategy string) {
	s.t.Helper()
	ctx := s.t.Context()
	vm := must(control.VMs.In(s.kube, s.tenant).Get(ctx, "vm-instance-"+s.vm.Name))(s.t)
	require.NotNil(s.t, vm)
	assert.Equal(s.t, runStrategy, vm.Spec.RunStrategy)
	require.Len(s.t, vm.Spec.Template.Spec.Volumes, len(s.vm.Paths))
	want := []string{"VirtualMachine/" + vm.Name, "VMInstance/" + s.vm.Name}
	for i, attached := range vm.Spec.Template.Spec.Volumes {
		name := attached.DataVolume.Name
		want = append(want, "VMDisk/"+strings.TrimPrefix(name, "vm-disk-"), "DataVolume/"+name, "PersistentVolumeClaim/"+name, "PersistentVolume/"+name)
		claim := must(k8sclient.Claims.In(s.kube, s.tenant).Get(ctx, name))(s.t)
		require.NotNil(s.t, claim, name)
		require.Equal(s.t, corev1.ClaimBound, claim.Status.Phase, name)
		volume := must(k8sclient.Volumes.In(s.kube, "").Get(ctx, claim.Spec.VolumeName))(s.t)
		assert.Equal(s.t, corev1.PersistentVolumeReclaimDelete, volume.Spec.PersistentVolumeReclaimPolicy, "the class's policy is back on %s", name)
		source, target := must(os.ReadFile(s.vm.Paths[i]))(s.t), must(os.ReadFile(volume.Spec.CSI.VolumeHandle))(s.t)
		assert.True(s.t, bytes.Equal(source, target), "%s should hold the source's disk %d", name, i)
	}
	s.awaitOnly(s.t, s.tenant, want...)
}

// assertNothingElseIsLeft looks outside the tenants, which their subjects have judged.
func (w *world) assertNothingElseIsLeft(t *testing.T) {
	w.awaitOnly(t, lab.StagingNamespace)
	assert.Empty(t, w.objectsIn(t, lab.ControlNamespace, controlKinds))
	for _, volume := range must(k8sclient.Volumes.In(w.kube, "").List(t.Context(), ""))(t) {
		assert.Equal(t, corev1.VolumeBound, volume.Status.Phase, volume.Name)
	}
}

func (w *world) assertGCFindsOnlyProviders(t *testing.T) {
	before := must(k8sclient.Volumes.In(w.kube, "").List(t.Context(), ""))(t)
	var collected struct {
		Items   []struct{ Kind, Namespace, Name, Action string }
		Recover []string
	}
	w.launch(t, w.today, "gc", "--yes").succeeds(t, &collected)
	assert.Empty(t, collected.Recover)
	for _, item := range collected.Items {
		// It lists the targets of rollbacks as kept.
		assert.True(t, item.Kind == "Provider" || item.Action == "keep", "gc found %+v", item)
	}
	assert.Len(t, must(k8sclient.Volumes.In(w.kube, "").List(t.Context(), ""))(t), len(before), "volumes after gc")
}

func (w *world) assertReport(t *testing.T) {
	var report struct {
		Imports []struct {
			ID    string
			Phase api.Phase
		}
		Notes []string
	}
	w.launch(t, w.today, "report").succeeds(t, &report)
	assert.Empty(t, report.Notes)
	want, got := map[string]api.Phase{}, map[string]api.Phase{}
	for _, s := range w.allSubjects() {
		if s.outcome != "" {
			want[s.id] = s.outcome
		}
	}
	for _, entry := range report.Imports {
		got[entry.ID] = entry.Phase
	}
	assert.Equal(t, want, got)
}

// assertDoctorNamesUnlabelledClaims checks that no imported disk goes unnoticed without the label that VMDisk backups select.
func (w *world) assertDoctorNamesUnlabelledClaims(t *testing.T) {
	var result struct {
		Findings []struct{ Check, Message string }
	}
	// It finds Flux busy until that has tried again the VMDisks that timed out while they were empty.
	eventually(t, func() error {
		return w.launch(t, w.today, "doctor", "--kubeconfig", w.WorkerKubeconfig()).wait(&result)
	})
	var advice string
	for _, finding := range result.Findings {
		if finding.Check == "backups" {
			advice += finding.Message
		}
	}
	for _, claim := range must(k8sclient.Claims.In(w.kube, "").List(t.Context(), ""))(t) {
		labelled := claim.Labels["app.kubernetes.io/instance"] == claim.Name
		assert.NotEqual(t, labelled, strings.Contains(advice, claim.Name), "claim %s has labels %v, and doctor says: %s", claim.Name, claim.Labels, advice)
	}
}
