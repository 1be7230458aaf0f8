package cozystack

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

// Parts lists what every import has made of its target, in all namespaces.
func (c Cluster) Parts(ctx context.Context) (all []k8sclient.Labelled, err error) {
	for _, list := range []func(context.Context, string) ([]k8sclient.Labelled, error){
		instances.In(c.Kube, "").LabelledWith, disks.In(c.Kube, "").LabelledWith, dataVolumes.In(c.Kube, "").LabelledWith, k8sclient.Claims.In(c.Kube, "").LabelledWith,
	} {
		found, err := list(ctx, k8sclient.OwnerLabel+",!"+k8sclient.StagedLabel)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// Retained is a volume that has outlived its claim.
type Retained struct {
	Name, Namespace, Claim string
	stored                 *corev1.PersistentVolume
}

// Served reports whether the volume's last claim was one that the handoff of v to a tenant gave it.
func (r Retained) Served(v Volume, tenant string) bool {
	return r.Name == v.Name && v.servedBy(r.Namespace, r.Claim, tenant)
}

// Retained lists such volumes. One that someone has set aside for a new claim is not among them.
func (c Cluster) Retained(ctx context.Context) (found []Retained, err error) {
	volumes, err := k8sclient.Volumes.In(c.Kube, "").List(ctx, "")
	for _, volume := range volumes {
		if holder := volume.Spec.ClaimRef; holder != nil && holder.UID != "" && volume.DeletionTimestamp == nil &&
			volume.Status.Phase == corev1.VolumeReleased && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain {
			found = append(found, Retained{volume.Name, holder.Namespace, holder.Name, volume})
		}
	}
	return found, err
}

// DeleteRetained has the provisioner delete a volume, unless it has been given to another claim since it was listed.
func (c Cluster) DeleteRetained(ctx context.Context, r Retained) error {
	return c.Kube.DeleteWithClaim(ctx, r.stored)
}
