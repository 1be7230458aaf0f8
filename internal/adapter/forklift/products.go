package forklift

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/k8sclient"
)

// What Forklift creates in the target namespace.
var (
	dataVolumes = k8sclient.Kind[dataVolume]{APIVersion: "cdi.kubevirt.io/v1beta1", Name: "DataVolume", Resource: "datavolumes"}
	scaffolds   = k8sclient.Kind[k8sclient.Meta]{APIVersion: "kubevirt.io/v1", Name: "VirtualMachine", Resource: "virtualmachines"}
	jobs        = k8sclient.Kind[k8sclient.Meta]{APIVersion: "batch/v1", Name: "Job", Resource: "jobs"}
	configMaps  = k8sclient.Kind[k8sclient.Meta]{APIVersion: "v1", Name: "ConfigMap", Resource: "configmaps"}
)

type dataVolume struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Phase string `json:"phase"`
	} `json:"status"`
}

const diskSource = "forklift.konveyor.io/disk-source"

func (t Transfer) selector() string { return "migration=" + t.UID }

// snapshotSuffix is dropped from a warm copy's file names (pkg/controller/plan/adapter/vsphere/utils.go).
var snapshotSuffix = regexp.MustCompile(`-\d{6}\.vmdk$`)

func baseFile(file string) string { return snapshotSuffix.ReplaceAllString(file, ".vmdk") }

// Claims returns the claim that holds each disk, in the order of disks. They
// are matched by file: Forklift's own index puts SATA and IDE before SCSI.
func (c Client) Claims(ctx context.Context, t Transfer, namespace string, disks []machine.Disk, warm bool) ([]*corev1.PersistentVolumeClaim, error) {
	found, err := k8sclient.Claims.In(c.Kube, namespace).List(ctx, t.selector())
	if err != nil {
		return nil, err
	}
	var ordered []*corev1.PersistentVolumeClaim
	for _, disk := range disks {
		file := disk.File
		if warm {
			file = baseFile(file)
		}
		at := slices.IndexFunc(found, func(claim *corev1.PersistentVolumeClaim) bool {
			// CDI's helper claims copy the annotations, and are controlled by the claim that they serve.
			owner := metav1.GetControllerOf(claim)
			helper := owner != nil && (owner.Kind == "PersistentVolumeClaim" || owner.Kind == "Pod")
			return claim.Annotations[diskSource] == file && !helper && claim.DeletionTimestamp == nil &&
				claim.Status.Phase == corev1.ClaimBound && claim.Status.Capacity.Storage().Value() >= disk.Bytes
		})
		if at < 0 {
			return nil, api.Errorf(api.CodeDisksMissing,
				"Forklift reported success, but no bound claim in %s holds all of disk %q (%s). Check the logs of Forklift and CDI.", namespace, disk.Label, disk.File)
		}
		ordered = append(ordered, found[at])
		found = slices.Delete(found, at, at+1)
	}
	return ordered, nil
}

// Diagnosis is what a transfer's DataVolumes and claims say of it.
type Diagnosis struct {
	Failed bool
	Text   string
}

// Diagnose reads the DataVolumes and the claims' events, where CDI says what Forklift does not.
func (c Client) Diagnose(ctx context.Context, t Transfer, namespace string) (Diagnosis, error) {
	volumes, err := dataVolumes.In(c.Kube, namespace).List(ctx, t.selector())
	if err != nil {
		return Diagnosis{}, err
	}
	var d Diagnosis
	var texts []string
	for _, volume := range volumes {
		if volume.Status.Phase == "Succeeded" {
			continue
		}
		d.Failed = d.Failed || volume.Status.Phase == "Failed"
		events, err := c.Kube.Events(ctx, namespace, volume.Name)
		if err != nil {
			events = []string{err.Error()}
		}
		texts = append(texts, fmt.Sprintf("Claim %s is in phase %q, with events %q.", volume.Name, volume.Status.Phase, events))
	}
	d.Text = strings.Join(texts, " ")
	return d, nil
}

// DeleteScaffold deletes the VirtualMachine that Forklift made, and nothing that it owns.
func (c Client) DeleteScaffold(ctx context.Context, t Transfer, namespace string) error {
	all := scaffolds.In(c.Kube, namespace)
	found, err := all.List(ctx, t.selector())
	for _, vm := range found {
		if err := all.Delete(ctx, vm, metav1.DeletePropagationOrphan); err != nil {
			return err
		}
	}
	return err
}
