package cozystack

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/k8sclient"
)

// smallestVolume is the least that CDI provisions.
const smallestVolume = 1 << 20

// UploadState is how far a VMDisk that is filled by an upload has come.
type UploadState int

// The states of such a VMDisk.
const (
	// Unready takes no upload: it does not exist yet, or no longer, or CDI is not listening.
	Unready UploadState = iota
	Waiting
	Full
	// Misfit has another size than its disk now has.
	Misfit
)

// UploadDisk is a VMDisk with an upload source.
type UploadDisk struct {
	Name, Claim string
	// UID is that of its DataVolume.
	UID   string
	State UploadState
	// Pending says what an Unready one waits for.
	Pending string
}

func volumeSize(bytes int64) *resource.Quantity {
	return resource.NewQuantity(max(bytes, smallestVolume), resource.BinarySI)
}

func (s diskSpec) bytes() int64 {
	size, _ := resource.ParseQuantity(s.Storage) // an unreadable size fits no disk
	return size.Value()
}

// OwnDisks returns the size of each VMDisk that this import has made, by name.
func (t Target) OwnDisks(ctx context.Context) (map[string]int64, error) {
	found, err := disks.In(t.Kube, t.Namespace).List(ctx, t.Owner.Selector())
	sizes := map[string]int64{}
	for _, disk := range found {
		sizes[disk.Name] = disk.Spec.bytes()
	}
	return sizes, err
}

// EnsureUploadDisk creates a VMDisk that waits for an upload, and says how it stands.
func (t Target) EnsureUploadDisk(ctx context.Context, name string, bytes int64) (UploadDisk, error) {
	all, unready := disks.In(t.Kube, t.Namespace), UploadDisk{Name: name}
	disk, err := all.Get(ctx, name)
	if err != nil {
		return unready, err
	}
	if disk == nil {
		// The chart would keep a DataVolume that it found, with whatever is on its volume.
		if unready.Pending, err = t.remains(ctx, name); unready.Pending != "" || err != nil {
			return unready, err
		}
	}
	if disk == nil || !t.Owner.Owns(disk) {
		spec := diskSpec{Storage: volumeSize(bytes).String(), StorageClass: t.StorageClass, Source: diskSource{Upload: &struct{}{}}}
		if disk, err = all.Ensure(ctx, &app[diskSpec]{ObjectMeta: t.meta(name), Spec: spec}); err != nil {
			return unready, err
		}
	}
	switch {
	case disk.DeletionTimestamp != nil:
		unready.Pending = "the deletion of VMDisk " + name
		return unready, nil
	case disk.Spec.bytes() != volumeSize(bytes).Value():
		return UploadDisk{Name: name, State: Misfit}, nil
	}
	state, err := ReadUploadDisk(ctx, t.Kube, t.Namespace, name)
	if state.UID == "" {
		state.Pending += " (" + disk.unready() + ")"
	}
	return state, err
}

// ReadUploadDisk goes by the DataVolume. The VMDisk's own Ready is no use: Flux withholds it until the disk is full.
func ReadUploadDisk(ctx context.Context, kube *k8sclient.Client, namespace, name string) (UploadDisk, error) {
	d := UploadDisk{Name: name, Claim: diskPrefix + name, Pending: "Cozystack to release VMDisk " + name}
	volume, err := dataVolumes.In(kube, namespace).Get(ctx, d.Claim)
	if volume == nil || volume.DeletionTimestamp != nil {
		return d, err
	}
	if volume.Annotations[releaseAnnotation] != d.Claim {
		return d, &k8sclient.NotOursError{Object: "DataVolume " + namespace + "/" + d.Claim}
	}
	switch d.UID, d.Pending = string(volume.UID), ""; volume.Status.Phase {
	case "UploadReady":
		d.State = Waiting
	case "Succeeded":
		d.State = Full
	default:
		events, err := kube.Events(ctx, namespace, d.Claim)
		d.Pending = "CDI to take an upload for VMDisk " + name + " (" + strings.Join(append([]string{"it is " + cmp.Or(volume.Status.Phase, "new")}, events...), "; ") + ")"
		return d, err
	}
	return d, nil
}

// remains names what is left of a VMDisk that is gone, or returns "".
func (t Target) remains(ctx context.Context, name string) (string, error) {
	if volume, err := dataVolumes.In(t.Kube, t.Namespace).Get(ctx, diskPrefix+name); volume != nil || err != nil {
		return "DataVolume " + diskPrefix + name + " to go", err
	}
	if claim, err := k8sclient.Claims.In(t.Kube, t.Namespace).Get(ctx, diskPrefix+name); claim != nil || err != nil {
		return "claim " + diskPrefix + name + " to go", err
	}
	return "", nil
}

// volumesOf returns those of a VMDisk's claim and of the claims that CDI fills it through, the disk's own first.
func (t Target) volumesOf(ctx context.Context, name string) (found []*corev1.PersistentVolume, err error) {
	claims := k8sclient.Claims.In(t.Kube, t.Namespace)
	own, err := claims.Get(ctx, diskPrefix+name)
	if own == nil || !slices.ContainsFunc(own.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == dataVolumes.Name }) {
		return nil, err
	}
	prime := "prime-" + string(own.UID)
	for _, claimName := range []string{own.Name, prime, own.Name + "-scratch", prime + "-scratch"} {
		claim, err := claims.Get(ctx, claimName)
		if err != nil {
			return nil, err
		}
		if claim == nil || claim.Spec.VolumeName == "" || claim.UID != own.UID && len(claim.OwnerReferences) == 0 {
			continue
		}
		volume, err := k8sclient.Volumes.In(t.Kube, "").Get(ctx, claim.Spec.VolumeName)
		if err != nil {
			return nil, err
		}
		if volume != nil {
			found = append(found, volume)
		}
	}
	return found, nil
}

// DeleteUploadDisk deletes a VMDisk of this import with its bytes, even on a class that retains volumes.
func (t Target) DeleteUploadDisk(ctx context.Context, name string) error {
	disk, err := disks.In(t.Kube, t.Namespace).Get(ctx, name)
	if disk == nil || !t.Owner.Owns(disk) || disk.DeletionTimestamp != nil {
		return err
	}
	rendered, err := dataVolumes.In(t.Kube, t.Namespace).Get(ctx, diskPrefix+name)
	var volumes []*corev1.PersistentVolume
	if rendered != nil && rendered.Annotations[releaseAnnotation] == rendered.Name {
		volumes, err = t.volumesOf(ctx, name)
	}
	if err != nil {
		return err
	}
	for _, volume := range volumes {
		if err := t.setReclaimPolicy(ctx, volume, corev1.PersistentVolumeReclaimDelete); err != nil {
			return err
		}
	}
	return disks.In(t.Kube, t.Namespace).Delete(ctx, disk, metav1.DeletePropagationBackground)
}

// DeleteUploaded is Delete for a target whose VMDisks were made for uploads.
func (t Target) DeleteUploaded(ctx context.Context) (pending string, err error) {
	if left, err := instances.In(t.Kube, t.Namespace).DeleteAll(ctx, t.Owner.Selector()); len(left) > 0 || err != nil {
		return "the deletion of " + strings.Join(left, ", "), err
	}
	own, err := t.OwnDisks(ctx)
	for name := range own {
		if err := t.DeleteUploadDisk(ctx, name); err != nil {
			return "", err
		}
		pending = "the deletion of the VMDisks"
	}
	return pending, err
}

// InspectUploaded reads the volume of a full VMDisk.
func (t Target) InspectUploaded(ctx context.Context, disk UploadDisk) (Volume, error) {
	claim, err := k8sclient.Claims.In(t.Kube, t.Namespace).Get(ctx, disk.Claim)
	if err != nil {
		return Volume{}, err
	}
	if claim == nil || claim.DeletionTimestamp != nil || claim.Spec.VolumeName == "" {
		return Volume{}, api.Errorf(api.CodeDisksMissing, "Claim %s, which held a copied disk, has been deleted.", disk.Claim)
	}
	return t.Inspect(ctx, disk.Name, claim)
}

// CheckPlacement refuses disks that no one node could attach. An upload's volume
// binds before there is a VM to follow, so on a node-local class each goes its own way.
func (t Target) CheckPlacement(ctx context.Context) error {
	shared := map[string][]string{}
	for _, name := range t.Disks {
		volumes, err := t.volumesOf(ctx, name)
		if err != nil {
			return err
		}
		if len(volumes) == 0 {
			continue
		}
		key, places := placesOf(volumes[0])
		if before, known := shared[key]; known {
			places = slices.DeleteFunc(places, func(place string) bool { return !slices.Contains(before, place) })
		}
		if shared[key] = places; key != "" && len(places) == 0 {
			return api.Errorf(api.CodeStorageClassUnusable,
				"Storage class %q put the disks on different nodes, so the target could not start. Choose a replicated class with --storage-class (storageClass).", t.StorageClass)
		}
	}
	return nil
}

// placesOf returns the values of the one node label that confines a volume. key is empty for any other affinity.
func placesOf(volume *corev1.PersistentVolume) (key string, places []string) {
	if volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return "", nil
	}
	for _, term := range volume.Spec.NodeAffinity.Required.NodeSelectorTerms {
		rules := term.MatchExpressions
		if len(rules) != 1 || rules[0].Operator != corev1.NodeSelectorOpIn || key != "" && key != rules[0].Key {
			return "", nil
		}
		key, places = rules[0].Key, append(places, rules[0].Values...)
	}
	return key, places
}

// UploadWatches wake a wait when a VMDisk or its DataVolume changes. The chart gives the latter none of our labels.
func (t Target) UploadWatches() (watches []k8sclient.Watch) {
	for _, disk := range t.Disks {
		watches = append(watches,
			disks.In(t.Kube, "").Watch(k8sclient.OwnerLabel, t.Namespace, disk),
			dataVolumes.In(t.Kube, "").Watch("app.kubernetes.io/managed-by=Helm", t.Namespace, diskPrefix+disk))
	}
	return watches
}
