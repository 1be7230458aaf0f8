package cdi

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

var dataVolumes = k8sclient.Kind[dataVolume]{APIVersion: "cdi.kubevirt.io/v1beta1", Name: "DataVolume", Resource: "datavolumes"}

type dataVolume struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ContentType string `json:"contentType"`
		Source      struct {
			Upload   *struct{}       `json:"upload,omitempty"`
			Blank    *struct{}       `json:"blank,omitempty"`
			Snapshot *snapshotSource `json:"snapshot,omitempty"`
		} `json:"source"`
		Storage struct {
			StorageClassName string                              `json:"storageClassName"`
			AccessModes      []corev1.PersistentVolumeAccessMode `json:"accessModes,omitempty"`
			Resources        corev1.VolumeResourceRequirements   `json:"resources,omitzero"`
			VolumeMode       *corev1.PersistentVolumeMode        `json:"volumeMode,omitempty"`
		} `json:"storage"`
	} `json:"spec"`
	Status struct {
		Phase string `json:"phase"`
	} `json:"status,omitzero"`
}

// State is how far a Disk has come.
type State int

// The states of a Disk.
const (
	// Unready takes no upload: it does not exist yet, or no longer, or CDI is not listening.
	Unready State = iota
	Waiting
	Full
)

// Place is the namespace and name of a DataVolume, which its claim shares.
type Place struct{ Namespace, Name string }

func (p Place) String() string { return p.Namespace + "/" + p.Name }

// Disk is a DataVolume that is filled by an upload, or a blank one, which is Full as soon as it can be written.
type Disk struct {
	Place
	// UID is empty if there is no such DataVolume, or it is being deleted.
	UID   string
	State State
	Class string
	// Pending says what an Unready one waits for.
	Pending string
	size    int64
}

// volumeSize is never less than the least that CDI provisions.
func volumeSize(bytes int64) int64 { return max(bytes, 1<<20) }

// MadeFor reports whether the DataVolume was made for a disk of this size.
func (d Disk) MadeFor(bytes int64) bool { return d.size == volumeSize(bytes) }

// ReadDisk says how a DataVolume stands.
func ReadDisk(ctx context.Context, kube *k8sclient.Client, at Place) (Disk, error) {
	volume, err := dataVolumes.In(kube, at.Namespace).Get(ctx, at.Name)
	if volume == nil {
		return Disk{Place: at, Pending: "DataVolume " + at.String() + " to exist"}, err
	}
	return describe(ctx, kube, volume)
}

// usuallyReadyIn is how long a DataVolume's events go unread. To find them, the API server reads all those of the namespace.
const usuallyReadyIn = 10 * time.Second

func describe(ctx context.Context, kube *k8sclient.Client, volume *dataVolume) (Disk, error) {
	d := Disk{Place: Place{volume.Namespace, volume.Name}}
	if volume.DeletionTimestamp != nil {
		d.Pending = "the deletion of DataVolume " + d.String()
		return d, nil
	}
	d.Class = volume.Spec.Storage.StorageClassName
	d.UID, d.size = string(volume.UID), volume.Spec.Storage.Resources.Requests.Storage().Value()
	switch volume.Status.Phase {
	case "UploadReady":
		d.State = Waiting
	case "Succeeded":
		d.State = Full
	default:
		var events []string
		var err error
		if time.Since(volume.CreationTimestamp.Time) > usuallyReadyIn {
			events, err = kube.Events(ctx, d.Namespace, d.Name)
		}
		d.Pending = "CDI to get DataVolume " + d.String() + " ready" + " (" + strings.Join(append([]string{"it is " + cmp.Or(volume.Status.Phase, "new")}, events...), "; ") + ")"
		return d, err
	}
	return d, nil
}

// DiskSpec is what a Disk is made from.
type DiskSpec struct {
	Place
	// Labels hold k8sclient.OwnerLabel. CDI copies them to the claim.
	Labels map[string]string
	Class  string
	// SingleNode asks for ReadWriteOnce. CDI would take the driver's first mode, which such a class refuses.
	SingleNode bool
	Bytes      int64
	// Blank asks for one that takes no upload.
	Blank bool
}

func newDataVolume(name, class string, labels map[string]string) *dataVolume {
	volume := &dataVolume{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: labels,
		// No VM uses this claim while it is filled, so a class that waits for one would never bind it.
		Annotations: map[string]string{"cdi.kubevirt.io/storage.bind.immediate.requested": ""},
	}}
	volume.Spec.ContentType, volume.Spec.Storage.StorageClassName = "kubevirt", class
	return volume
}

// EnsureDisk creates a DataVolume, and says how it stands.
func EnsureDisk(ctx context.Context, kube *k8sclient.Client, spec DiskSpec) (Disk, error) {
	volume := newDataVolume(spec.Name, spec.Class, spec.Labels)
	volume.Spec.Storage.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(volumeSize(spec.Bytes), resource.BinarySI)}
	if spec.Blank {
		volume.Spec.Source.Blank = &struct{}{}
	} else {
		volume.Spec.Source.Upload = &struct{}{}
	}
	if spec.SingleNode {
		volume.Spec.Storage.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	}
	found, err := dataVolumes.In(kube, spec.Namespace).Ensure(ctx, volume)
	if err != nil {
		return Disk{Place: spec.Place}, err
	}
	return describe(ctx, kube, found)
}

// ListDisks returns the DataVolumes that match a label selector, each with its owner. An empty namespace stands for all.
func ListDisks(ctx context.Context, kube *k8sclient.Client, namespace, selector string) ([]k8sclient.Labelled, error) {
	return dataVolumes.In(kube, namespace).LabelledWith(ctx, selector)
}

// DeleteDisk deletes an owner's DataVolume with its bytes, even on a class that retains volumes.
// With a uid it leaves alone any other DataVolume of that name.
func DeleteDisk(ctx context.Context, kube *k8sclient.Client, at Place, owner k8sclient.Owner, uid string) error {
	all := dataVolumes.In(kube, at.Namespace)
	volume, err := all.Get(ctx, at.Name)
	if volume == nil || !owner.Owns(volume) || volume.DeletionTimestamp != nil || uid != "" && string(volume.UID) != uid {
		return err
	}
	if err := DoomVolumes(ctx, kube, at); err != nil {
		return err
	}
	return all.Delete(ctx, volume, metav1.DeletePropagationBackground)
}

// DoomVolumes sees to it that the volumes behind a DataVolume go when it does.
func DoomVolumes(ctx context.Context, kube *k8sclient.Client, at Place) error {
	volumes, err := VolumesOf(ctx, kube, at)
	for _, volume := range volumes {
		if err := kube.DeleteWithClaim(ctx, volume); err != nil {
			return err
		}
	}
	return err
}

// VolumesOf returns those of a DataVolume's claim and of the claims that CDI fills it through, its own first.
// A volume that has been handed on to another claim is not among them.
func VolumesOf(ctx context.Context, kube *k8sclient.Client, at Place) (found []*corev1.PersistentVolume, err error) {
	claims := k8sclient.Claims.In(kube, at.Namespace)
	own, err := claims.Get(ctx, at.Name)
	if own == nil || !slices.ContainsFunc(own.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == dataVolumes.Name }) {
		return nil, err
	}
	prime := "prime-" + string(own.UID)
	for _, name := range []string{own.Name, prime, own.Name + "-scratch", prime + "-scratch"} {
		claim, err := claims.Get(ctx, name)
		if err != nil {
			return nil, err
		}
		if claim == nil || claim.Spec.VolumeName == "" || len(claim.OwnerReferences) == 0 {
			continue
		}
		volume, err := k8sclient.Volumes.In(kube, "").Get(ctx, claim.Spec.VolumeName)
		if err != nil {
			return nil, err
		}
		if volume != nil && volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID == claim.UID {
			found = append(found, volume)
		}
	}
	return found, nil
}

// WatchDisk wakes a wait when a DataVolume with k8sclient.OwnerLabel changes.
func WatchDisk(kube *k8sclient.Client, at Place) k8sclient.Watch {
	return dataVolumes.In(kube, "").Watch(k8sclient.OwnerLabel, at.Namespace, at.Name)
}
