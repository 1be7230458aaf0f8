package forklift

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/k8sclient"
)

// What Forklift creates in a Plan's target namespace.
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

// targetNamespace is where a transfer's Plan has Forklift copy to.
func (c Client) targetNamespace(ctx context.Context, t Transfer) (string, error) {
	p, err := plans.In(c.Kube, c.Namespace).Get(ctx, t.plan)
	if p == nil {
		return "", cmp.Or[error](err, api.Errorf(api.CodeTransferCanceled, "Someone else deleted Plan %s. Leave vmferry's objects alone, and import again.", t.plan))
	}
	return p.Spec.TargetNamespace, nil
}

// Claims returns the claim that holds each disk, in the order of disks. They
// are matched by file: Forklift's own index puts SATA and IDE before SCSI.
func (c Client) Claims(ctx context.Context, t Transfer, disks []machine.Disk, warm bool) ([]*corev1.PersistentVolumeClaim, error) {
	namespace, err := c.targetNamespace(ctx, t)
	if err != nil {
		return nil, err
	}
	found, err := k8sclient.Claims.In(c.Kube, namespace).List(ctx, t.selector())
	if err != nil {
		return nil, err
	}
	var ordered []*corev1.PersistentVolumeClaim
	for _, disk := range disks {
		file := disk.File
		if warm {
			file = disk.BaseFile() // pkg/controller/plan/adapter/vsphere/utils.go
		}
		at := slices.IndexFunc(found, func(claim *corev1.PersistentVolumeClaim) bool {
			return claim.Annotations[diskSource] == file && !isHelper(claim) && claim.DeletionTimestamp == nil &&
				claim.Status.Phase == corev1.ClaimBound && claim.Status.Capacity.Storage().Value() >= disk.Bytes
		})
		if at < 0 {
			return nil, api.Errorf(api.CodeDisksMissing,
				"Forklift reported success, but no bound claim in %s holds all of disk %q (%s). Check the logs of Forklift's and CDI's controllers.", namespace, disk.Label, disk.File)
		}
		ordered = append(ordered, found[at])
		found = slices.Delete(found, at, at+1)
	}
	return ordered, nil
}

// Volumes returns those that a transfer's claims are bound to.
func (c Client) Volumes(ctx context.Context, t Transfer) (volumes []*corev1.PersistentVolume, err error) {
	namespace, err := c.targetNamespace(ctx, t)
	if err != nil {
		return nil, err
	}
	claims, err := k8sclient.Claims.In(c.Kube, namespace).List(ctx, t.selector())
	for _, claim := range claims {
		if claim.Spec.VolumeName == "" || isHelper(claim) {
			continue
		}
		volume, err := k8sclient.Volumes.In(c.Kube, "").Get(ctx, claim.Spec.VolumeName)
		if err != nil {
			return nil, err
		}
		if volume != nil {
			volumes = append(volumes, volume)
		}
	}
	return volumes, err
}

// isHelper is true of the claims that CDI fills a disk through. They copy its annotations, and are controlled by what they serve.
func isHelper(claim *corev1.PersistentVolumeClaim) bool {
	owner := metav1.GetControllerOf(claim)
	return owner != nil && (owner.Kind == "PersistentVolumeClaim" || owner.Kind == "Pod")
}

// Diagnosis is what a transfer's DataVolumes and claims say of it.
type Diagnosis struct {
	Failed bool
	Text   string
}

// Diagnose reads the DataVolumes and the claims' events, where CDI says what Forklift does not.
func (c Client) Diagnose(ctx context.Context, t Transfer) (Diagnosis, error) {
	namespace, err := c.targetNamespace(ctx, t)
	if err != nil {
		return Diagnosis{}, err
	}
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
