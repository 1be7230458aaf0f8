package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/lab/vcenter"
	"github.com/vmferry/vmferry/k8sclient"
)

type shapeCondition struct{ Type, Category, Reason string }

// forkliftObject is as much of any of Forklift's objects as a client can rely on.
type forkliftObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Kind              string
	Status            struct {
		Phase, Completed string
		Conditions       []shapeCondition
		VMs              []struct {
			Phase      string
			Conditions []shapeCondition
			Error      *struct{ Phase string }
			Warm       *struct{ Successes int }
			Pipeline   []struct {
				Name, Phase string
				Annotations map[string]string
				Progress    struct{ Completed, Total int }
			}
		}
	}
}

// shape leaves out warnings, which depend on the guest, and the VDDK check that goes on beside a refusal.
func (o forkliftObject) shape() string {
	blocked := slices.ContainsFunc(o.Status.Conditions, func(c shapeCondition) bool { return c.Category == "Critical" })
	conditions := slices.DeleteFunc(o.Status.Conditions, func(c shapeCondition) bool { return c.Category == "Warn" || blocked && c.Type == "ValidatingVDDK" })
	slices.SortFunc(conditions, func(a, b shapeCondition) int { return strings.Compare(a.Type, b.Type) })
	text := fmt.Sprintf("phase %q, completed %t, %v", o.Status.Phase, o.Status.Completed != "", conditions)
	for _, vm := range o.Status.VMs {
		text += fmt.Sprintf("; VM %s %v error %s warm %s", vm.Phase, vm.Conditions, control.JSON(vm.Error), control.JSON(vm.Warm))
		for _, step := range vm.Pipeline {
			text += fmt.Sprintf("; %s %v", step.Name, step.Annotations)
			if step.Name == "DiskTransfer" && vm.Warm == nil {
				text += fmt.Sprintf(" %s begun %t whole %t", step.Phase, step.Progress.Completed > 0, step.Progress.Completed == step.Progress.Total)
			}
		}
	}
	return text
}

func capture(t *testing.T, name string) (object forkliftObject) {
	t.Helper()
	require.NoError(t, json.Unmarshal(must(os.ReadFile(filepath.Join("..", "captures", name+".json")))(t), &object))
	return object
}

// byHand drives Forklift as a person would, with none of vmferry's code.
type byHand struct{ *subject }

func (h byHand) create(kind, name, spec string) {
	h.t.Helper()
	h.apply(fmt.Sprintf("{apiVersion: forklift.konveyor.io/v1beta1, kind: %s, metadata: {name: %s}, spec: %s}", kind, name, strings.ReplaceAll(spec, "NS", h.tenant)))
}

func (h byHand) provider(name, secret, image string) {
	h.t.Helper()
	h.apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {user: %q, %s}}", name, vcenter.User, secret))
	h.create("Provider", name, fmt.Sprintf("{type: vsphere, url: %q, secret: {name: %s, namespace: NS}, settings: {sdkEndpoint: vcenter, vddkInitImage: %q}}", h.VCenter.URL, name, image))
}

const providerRefs = "provider: {source: {name: %s, namespace: NS}, destination: {name: host, namespace: NS}}"

func (h byHand) plan(name, provider, networks, storage, vm, extra string) {
	h.t.Helper()
	h.create("Plan", name, fmt.Sprintf("{"+providerRefs+", map: {network: {name: %s, namespace: NS}, storage: {name: %s, namespace: NS}}, "+
		"targetNamespace: NS, skipGuestConversion: true, vms: [{id: %s, targetPowerState: 'off'}]%s}", provider, networks, storage, vm, extra))
}

func (h byHand) migrate(plan string) {
	h.create("Migration", plan, "{plan: {name: "+plan+", namespace: NS}}")
}

// looksLike waits until an object has the shape of a recording.
func (h byHand) looksLike(name, recording string) {
	h.t.Helper()
	want := capture(h.t, recording)
	objects := k8sclient.Kind[forkliftObject](kind(plans.APIVersion, want.Kind)).In(h.kube, h.tenant)
	shape := want.shape()
	eventually(h.t, func() error {
		if got := must(objects.Get(h.t.Context(), name))(h.t).shape(); got != shape {
			return fmt.Errorf("%s is\n%s\nand %s is\n%s", name, got, recording, shape)
		}
		return nil
	})
}

const goodLogin = "password: '" + password + "', insecureSkipVerify: 'true'"

// newByHand makes working providers, and maps named "good" that put every network on the pod's.
func newByHand(t *testing.T, vm estate.VM) byHand {
	t.Helper()
	h := byHand{newSubject(t, vm)}
	h.provider("good", goodLogin, lab.VDDKImage)
	h.create("Provider", "host", "{type: openshift, url: '', secret: {}}")
	var networks []string
	for _, network := range must(h.VCenter.Properties(t.Context(), h.vm.ID))(t).Network {
		networks = append(networks, "{source: {id: "+network.Value+"}, destination: {type: pod}}")
	}
	h.create("NetworkMap", "good", fmt.Sprintf("{"+providerRefs+", map: [%s]}", "good", strings.Join(networks, ", ")))
	h.storageMap("good", "replicated")
	// An idle Plan would go on being reconciled for the rest of the run.
	t.Cleanup(func() {
		_, _ = h.Kubectl(context.Background(), "delete", "plans,providers,networkmaps,storagemaps", "--all", "-n", h.tenant)
	})
	return h
}

func (h byHand) storageMap(name, class string) {
	var datastore string
	for id, named := range h.VCenter.Entities("Datastore") {
		if strings.HasPrefix(h.vm.Files[0], "["+named+"]") {
			datastore = id
		}
	}
	h.create("StorageMap", name, fmt.Sprintf("{"+providerRefs+", map: [{source: {id: %s}, destination: {storageClass: %s}}]}", "good", datastore, class))
}

func TestRecordedValidationsMatch(t *testing.T) {
	h := newByHand(t, estate.VM{})
	other := func(vm estate.VM) string { return h.world.subject(t, vm).vm.ID }
	h.provider("badcreds", "password: wrong, insecureSkipVerify: 'true'", lab.VDDKImage)
	h.provider("nocacert", "password: wrong", lab.VDDKImage)
	h.provider("novddk", goodLogin, "")
	h.provider("badvddk", goodLogin, "example.invalid/broken")
	h.create("NetworkMap", "empty", fmt.Sprintf("{"+providerRefs+", map: []}", "good"))
	h.create("NetworkMap", "unknown", fmt.Sprintf("{"+providerRefs+", map: [{source: {id: network-99999}, destination: {type: pod}}]}", "good"))
	h.storageMap("unknown", "absent")
	h.plan("ready", "good", "good", "good", h.vm.ID, "")
	h.plan("no-vddk", "novddk", "good", "good", h.vm.ID, "")
	h.plan("vddk-invalid", "badvddk", "good", "good", h.vm.ID, "")
	h.plan("provider-not-ready", "badcreds", "good", "good", h.vm.ID, "")
	h.plan("maps-missing", "good", "absent", "absent", h.vm.ID, "")
	h.plan("maps-not-ready", "good", "unknown", "unknown", h.vm.ID, "")
	h.plan("unmapped", "good", "empty", "good", h.vm.ID, "")
	h.plan("vm-not-found", "good", "good", "good", "vm-99999", "")
	h.plan("guest-tools-issue", "good", "good", "good", other(estate.VM{Tools: no}), "")
	h.plan("two-nics-pod", "good", "good", "good", other(estate.VM{Networks: []string{"VM Network", "VM Network"}}), "")
	h.plan("warm-no-cbt", "good", "good", "good", other(estate.VM{CBT: no}), ", type: warm")
	h.migrate("unmapped")

	for recording, name := range map[string]string{
		"provider-ready": "good", "provider-bad-credentials": "badcreds", "provider-missing-cacert": "nocacert",
		"networkmap-ignored": "good", "networkmap-unknown-source": "unknown", "storagemap-ready": "good", "storagemap-unknown-class": "unknown",
		"migration-plan-not-ready": "unmapped",
	} {
		h.looksLike(name, recording)
	}
	for _, plan := range must(plans.In(h.kube, h.tenant).List(t.Context(), ""))(t) {
		h.looksLike(plan.Name, "plan-"+plan.Name)
	}
}

func TestRecordedMigrationsMatch(t *testing.T) {
	t.Parallel()
	begin := func(t *testing.T, vm estate.VM, extra string) byHand {
		h := newByHand(t, vm)
		h.plan("it", "good", "good", "good", h.vm.ID, extra)
		h.migrate("it")
		return h
	}
	passwordCopies := func(h byHand) int {
		return len(must(k8sclient.Secrets.In(h.kube, h.tenant).List(h.t.Context(), "vmID"))(h.t))
	}
	keys := func(m map[string]string) []string { return slices.Sorted(maps.Keys(m)) }
	t.Run("success", func(t *testing.T) {
		h := begin(t, estate.VM{}, "")
		h.looksLike("it", "migration-succeeded")
		h.looksLike("it", "plan-succeeded")
		assert.False(t, h.on())
		claim, recorded := must(k8sclient.Claims.In(h.kube, h.tenant).List(t.Context(), "vmID"))(t)[0], capture(t, "target-pvc")
		assert.Equal(t, keys(recorded.Labels), keys(claim.Labels))
		assert.Subset(t, keys(claim.Annotations), keys(recorded.Annotations))
		require.Len(t, claim.OwnerReferences, 1)
		assert.Equal(t, recorded.OwnerReferences[0].Kind, claim.OwnerReferences[0].Kind)
		assert.Equal(t, 1, passwordCopies(h))

		must(plans.In(h.kube, h.tenant).Merge(t.Context(), "it", `{"spec":{"archived":true}}`))(t)
		h.looksLike("it", "plan-archived")
		assert.Zero(t, passwordCopies(h))
	})
	t.Run("failure", func(t *testing.T) {
		h := begin(t, estate.VM{Fault: estate.TransferFails, Disks: bigDisk}, "")
		h.looksLike("it", "migration-failed")
		h.looksLike("it", "plan-failed")
		assert.False(t, h.on(), "Forklift leaves the source off")
	})
	t.Run("failed DataVolume", func(t *testing.T) {
		begin(t, estate.VM{Fault: estate.DataVolumeFails}, "").looksLike("it", "migration-stuck-datavolume-failed")
	})
	t.Run("cancel", func(t *testing.T) {
		h := begin(t, estate.VM{Disks: bigDisk, CopyTime: slowCopy}, "")
		h.looksLike("it", "migration-running")
		volume, recorded := must(control.DataVolumes.In(h.kube, h.tenant).List(t.Context(), ""))(t)[0], capture(t, "datavolume")
		assert.Equal(t, keys(recorded.Labels), keys(volume.Labels))
		assert.Equal(t, keys(recorded.Annotations), keys(volume.Annotations))
		must(migrations.In(h.kube, h.tenant).Merge(t.Context(), "it", `{"spec":{"cancel":[{"id":"`+h.vm.ID+`"}]}}`))(t)
		h.looksLike("it", "migration-canceled")
	})
	t.Run("map edit", func(t *testing.T) {
		h := begin(t, estate.VM{Disks: bigDisk, CopyTime: slowCopy}, "")
		h.looksLike("it", "migration-running")
		must(controlKinds[2].In(h.kube, h.tenant).Edit(t.Context(), "good", k8sclient.Edit{Op: "replace", Path: "/spec/map/0/destination/type", Value: "ignored"}))(t)
		h.looksLike("it", "migration-canceled-by-map-edit")
	})
	t.Run("warm", func(t *testing.T) {
		h := begin(t, estate.VM{}, ", type: warm")
		h.looksLike("it", "migration-warm-paused")
		assert.True(t, h.on())
	})
}
