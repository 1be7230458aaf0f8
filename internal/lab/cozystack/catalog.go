package cozystack

import (
	"context"
	"encoding/json"
	"errors"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/k8sclient"
)

var (
	preferences   = k8sclient.Kind[preference]{APIVersion: "instancetype.kubevirt.io/v1beta1", Name: "VirtualMachineClusterPreference", Resource: "virtualmachineclusterpreferences"}
	instanceTypes = k8sclient.Kind[instanceType]{APIVersion: "instancetype.kubevirt.io/v1beta1", Name: "VirtualMachineClusterInstancetype", Resource: "virtualmachineclusterinstancetypes"}
	definitions   = k8sclient.Kind[definition]{APIVersion: "cozystack.io/v1alpha1", Name: "ApplicationDefinition", Resource: "applicationdefinitions"}
)

type amount[T any] struct {
	Guest T `json:"guest"`
}

type size struct {
	CPU    amount[int64]             `json:"cpu"`
	Memory amount[resource.Quantity] `json:"memory"`
}

func newSize(cpus int64, memory string) *size {
	return &size{amount[int64]{cpus}, amount[resource.Quantity]{resource.MustParse(memory)}}
}

type instanceType struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              *size `json:"spec"`
}

type preference struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Devices struct {
			DiskBus string    `json:"preferredDiskBus"`
			NIC     string    `json:"preferredInterfaceModel"`
			TPM     *struct{} `json:"preferredTPM,omitempty"`
		} `json:"devices"`
		Firmware struct {
			EFI *control.EFI `json:"preferredEfi,omitempty"`
		} `json:"firmware,omitzero"`
		Requirements *size `json:"requirements,omitempty"`
	} `json:"spec"`
}

type definition struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Application struct {
			Kind   string `json:"kind"`
			Schema string `json:"openAPISchema"`
		} `json:"application"`
	} `json:"spec"`
}

var plainEFI, secureEFI = &control.EFI{}, &control.EFI{SecureBoot: true}

// profiles are some of those that Cozystack ships.
var profiles = []struct {
	name, bus, nic string
	efi            *control.EFI
	tpm            bool
	needs          *size
}{
	{"linux", "virtio", "virtio", nil, false, nil},
	{"linux.efi", "virtio", "virtio", plainEFI, false, nil},
	{"ubuntu", "virtio", "virtio", nil, false, newSize(1, "2Gi")},
	{"debian", "virtio", "virtio", plainEFI, false, newSize(1, "512Mi")},
	{"sles", "virtio", "virtio", nil, false, newSize(1, "2Gi")},
	{"rhel.8", "virtio", "virtio", nil, false, newSize(1, "1.5Gi")},
	{"rhel.9", "virtio", "virtio", secureEFI, false, newSize(1, "1.5Gi")},
	{"legacy", "sata", "e1000", nil, false, nil},
	{"windows.2k12", "sata", "e1000e", nil, false, newSize(1, "512Mi")},
	{"windows.2k16", "sata", "e1000e", secureEFI, false, newSize(1, "2Gi")},
	{"windows.2k19", "sata", "e1000e", secureEFI, false, newSize(1, "2Gi")},
	{"windows.2k19.virtio", "virtio", "virtio", secureEFI, false, newSize(1, "2Gi")},
	{"windows.2k22", "sata", "e1000e", secureEFI, true, newSize(1, "2Gi")},
	{"windows.2k22.virtio", "virtio", "virtio", secureEFI, true, newSize(1, "2Gi")},
	{"windows.2k25", "sata", "e1000e", secureEFI, true, newSize(1, "2Gi")},
	{"windows.10", "sata", "e1000e", secureEFI, false, newSize(1, "2Gi")},
	{"windows.11", "sata", "e1000e", secureEFI, true, newSize(2, "4Gi")},
}

// disableWaitAnnotation, on an ApplicationDefinition, has Flux wait for no app of that kind.
const disableWaitAnnotation = "release.cozystack.io/helm-install-disable-wait"

// Seed creates the profiles, instance types and the vm-instance ApplicationDefinition.
// Without waitForVMs that has the annotation which docs/install.md asks for.
func Seed(ctx context.Context, kube *k8sclient.Client, firmwareField, waitForVMs bool) (err error) {
	for _, p := range profiles {
		object := &preference{ObjectMeta: metav1.ObjectMeta{Name: p.name}}
		object.Spec.Devices.DiskBus, object.Spec.Devices.NIC, object.Spec.Firmware.EFI, object.Spec.Requirements = p.bus, p.nic, p.efi, p.needs
		if p.tpm {
			object.Spec.Devices.TPM = &struct{}{}
		}
		err = errors.Join(err, control.IgnoreExists(preferences.In(kube, "").Create(ctx, object)))
	}
	for name, spec := range map[string]*size{"u1.small": newSize(1, "2Gi"), "u1.medium": newSize(1, "4Gi"), "u1.large": newSize(2, "8Gi"), "u1.xlarge": newSize(4, "16Gi")} {
		err = errors.Join(err, control.IgnoreExists(instanceTypes.In(kube, "").Create(ctx, &instanceType{metav1.ObjectMeta{Name: name}, spec})))
	}
	properties := `"runStrategy":{"type":"string"},"disks":{"type":"array"},"resources":{"type":"object"}`
	if firmwareField {
		properties += `,"firmware":{"type":"object"}`
	}
	app := &definition{ObjectMeta: metav1.ObjectMeta{Name: "vm-instance"}}
	if !waitForVMs {
		app.Annotations = map[string]string{disableWaitAnnotation: "true"}
	}
	app.Spec.Application.Kind, app.Spec.Application.Schema = Instances.Name, `{"type":"object","properties":{`+properties+`}}`
	return errors.Join(err, control.IgnoreExists(definitions.In(kube, "").Create(ctx, app)))
}

// AddProfile creates a profile as Helm would for a release named vmferry in a namespace.
func AddProfile(ctx context.Context, kube *k8sclient.Client, manifest []byte, namespace string) error {
	type whole struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              json.RawMessage `json:"spec"`
	}
	var profile whole
	if err := yaml.Unmarshal(manifest, &profile); err != nil {
		return err
	}
	metav1.SetMetaDataLabel(&profile.ObjectMeta, "app.kubernetes.io/managed-by", "Helm")
	metav1.SetMetaDataAnnotation(&profile.ObjectMeta, "meta.helm.sh/release-name", "vmferry")
	metav1.SetMetaDataAnnotation(&profile.ObjectMeta, "meta.helm.sh/release-namespace", namespace)
	return control.IgnoreExists(k8sclient.Kind[whole](preferences).In(kube, "").Create(ctx, &profile))
}
