package cozystack

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

// Missing names a part of the imported target that is gone, going or replaced, or returns "".
// copied is the volumes that the import filled.
func (t Target) Missing(ctx context.Context, copied []Volume) (string, error) {
	instance, err := instances.In(t.Kube, t.Namespace).Get(ctx, t.Name)
	if instance == nil || instance.DeletionTimestamp != nil || !t.Owner.Owns(instance) {
		return "VMInstance " + t.Name, err
	}
	for _, name := range t.Disks {
		disk, err := disks.In(t.Kube, t.Namespace).Get(ctx, name)
		attached := slices.ContainsFunc(instance.Spec.Disks, func(d instanceDisk) bool { return d.Name == name })
		if disk == nil || disk.DeletionTimestamp != nil || !t.Owner.Owns(disk) || !attached {
			return "VMDisk " + name, err
		}
		// CDI makes a deleted claim again, blank, and a VM that boots from another disk still runs.
		claim, err := k8sclient.Claims.In(t.Kube, t.Namespace).Get(ctx, diskPrefix+name)
		if claim == nil || claim.DeletionTimestamp != nil || claim.Status.Phase != corev1.ClaimBound ||
			!slices.ContainsFunc(copied, func(v Volume) bool { return v.Disk == name && v.Name == claim.Spec.VolumeName }) {
			return "the volume of VMDisk " + name, err
		}
	}
	return "", nil
}
