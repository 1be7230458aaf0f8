package cozystack

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

// Missing names a part of the imported target that is gone, going or replaced, or returns "".
func (t Target) Missing(ctx context.Context) (string, error) {
	instance, err := instances.In(t.Kube, t.Namespace).Get(ctx, t.Name)
	if instance == nil || instance.DeletionTimestamp != nil || !t.Owner.Owns(instance) {
		return "VMInstance " + t.Name, err
	}
	for _, name := range t.Disks {
		disk, err := disks.In(t.Kube, t.Namespace).Get(ctx, name)
		if disk == nil || disk.DeletionTimestamp != nil || !t.Owner.Owns(disk) {
			return "VMDisk " + name, err
		}
		claim, err := k8sclient.Claims.In(t.Kube, t.Namespace).Get(ctx, diskPrefix+name)
		if claim == nil || claim.DeletionTimestamp != nil || claim.Status.Phase != corev1.ClaimBound {
			return "the volume of VMDisk " + name, err
		}
	}
	return "", nil
}
