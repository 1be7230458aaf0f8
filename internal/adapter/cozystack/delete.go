package cozystack

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

// DeleteUnused removes what this import made of a target, unless someone may have used it: keep then says how.
// It returns what to wait for before calling it again, or "" when all is gone. Each call looks afresh.
func (t Target) DeleteUnused(ctx context.Context, copied []Volume) (pending, keep string, err error) {
	use, err := t.Use(ctx, copied)
	if err == nil {
		keep, err = t.WhyKeep(ctx, use)
	}
	switch {
	case err != nil:
		return "", "", err
	case keep != "":
		return "", keep, t.RememberRun(ctx, use)
	}
	// Or the next call would take the VMInstance for one that someone else has deleted.
	if err := t.annotateUse(ctx, use.claims, func(string) string { return "" }); err != nil {
		return "", "", err
	}
	pending, err = t.delete(ctx)
	return pending, "", err
}

// delete goes in the order in which one part needs the next.
func (t Target) delete(ctx context.Context) (pending string, err error) {
	for _, deleteAll := range []func(context.Context, string) ([]string, error){
		instances.In(t.Kube, t.Namespace).DeleteAll,
		disks.In(t.Kube, t.Namespace).DeleteAll,
		dataVolumes.In(t.Kube, t.Namespace).DeleteAll,
		k8sclient.Claims.In(t.Kube, t.Namespace).DeleteAll,
	} {
		if left, err := deleteAll(ctx, t.Owner.Selector()); len(left) > 0 || err != nil {
			return "the deletion of " + strings.Join(left, ", "), err
		}
	}
	return "", nil
}

// DeleteDisk deletes one VMDisk, if it is this import's.
func (t Target) DeleteDisk(ctx context.Context, name string) error {
	_, err := deleteNamed(ctx, disks.In(t.Kube, t.Namespace), t.Owner, "VMDisk", name)
	return err
}

// DeleteVolume lets the provisioner delete a volume that a handoff left
// retained, once no claim holds it. A volume that has gone to another claim is left alone.
func (t Target) DeleteVolume(ctx context.Context, v Volume) error {
	volume, err := k8sclient.Volumes.In(t.Kube, "").Get(ctx, v.Name)
	if volume == nil {
		return err
	}
	if holder := volume.Spec.ClaimRef; holder == nil || !v.servedBy(holder.Namespace, holder.Name, t.Namespace) {
		return nil
	}
	return t.Kube.DeleteWithClaim(ctx, volume)
}

// DeletePartialCopies does the same for volumes that a class with the Retain
// policy keeps of abandoned copies. They are known by their claims' names.
func (t Target) DeletePartialCopies(ctx context.Context, staging, claimPrefix string) error {
	if retains, err := t.anyClassRetains(ctx); !retains {
		return err
	}
	volumes, err := k8sclient.Volumes.In(t.Kube, "").List(ctx, "")
	for _, volume := range volumes {
		// An import begun in record format 1 has copied in the tenant's namespace.
		if holder := volume.Spec.ClaimRef; holder != nil && (holder.Namespace == staging || holder.Namespace == t.Namespace) && strings.HasPrefix(holder.Name, claimPrefix) {
			if err := t.Kube.DeleteWithClaim(ctx, volume); err != nil {
				return err
			}
		}
	}
	return err
}

func (t Target) anyClassRetains(ctx context.Context) (bool, error) {
	for _, name := range t.Classes() {
		class, err := classes.In(t.Kube, "").Get(ctx, name)
		if err != nil {
			return false, err
		}
		if class != nil && class.ReclaimPolicy != nil && *class.ReclaimPolicy == corev1.PersistentVolumeReclaimRetain {
			return true, nil
		}
	}
	return false, nil
}
