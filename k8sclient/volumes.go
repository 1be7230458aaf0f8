package k8sclient

import (
	"context"

	corev1 "k8s.io/api/core/v1"
)

// SetReclaimPolicy changes the very volume that was read, if every one of tests holds.
func (c *Client) SetReclaimPolicy(ctx context.Context, volume *corev1.PersistentVolume, policy corev1.PersistentVolumeReclaimPolicy, tests ...Edit) error {
	if volume.Spec.PersistentVolumeReclaimPolicy == policy {
		return nil
	}
	_, err := Volumes.In(c, "").Edit(ctx, volume.Name, append(tests,
		Edit{Op: "test", Path: "/metadata/uid", Value: volume.UID},
		Edit{Op: "replace", Path: "/spec/persistentVolumeReclaimPolicy", Value: policy})...)
	return err
}

// DeleteWithClaim has the provisioner delete a volume once its claim is gone, whatever its class retains.
// It fails if the volume has gone to another claim since it was read.
func (c *Client) DeleteWithClaim(ctx context.Context, volume *corev1.PersistentVolume) error {
	return c.SetReclaimPolicy(ctx, volume, corev1.PersistentVolumeReclaimDelete, Edit{Op: "test", Path: "/spec/claimRef/uid", Value: volume.Spec.ClaimRef.UID})
}
