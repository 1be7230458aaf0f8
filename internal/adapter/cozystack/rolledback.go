package cozystack

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

// InUse says why the target of an import that was rolled back may not be removed, or returns "".
// withDisks is true if its disks are to go too, and not only its VMInstance.
func (t Target) InUse(ctx context.Context, use Use, withDisks bool) (string, error) {
	if user := use.Find(func(u User) bool { return u.Runs && (u.Ours || u.OnOurDisks) }); user != nil {
		return user.String() + " is running", nil
	}
	if !withDisks {
		return "", nil
	}
	if user := use.Find(func(u User) bool { return u.OnOurDisks && !u.Ours && !u.outlivesOurs() }); user != nil {
		return user.String() + " has its disks", nil
	}
	return t.mountedBy(ctx, use)
}

// outlivesOurs is true of the VirtualMachine of the target's name, which stays for a moment after its VMInstance has gone.
func (u User) outlivesOurs() bool { return u.Namesake && u.Kind != instances.Name }

// DeleteRolledBack removes the VMInstance of an import that was rolled back, and its disks if withDisks, unless
// they are in use: inUse then says how. It returns what to wait for before calling it again. Each call looks afresh.
func (t Target) DeleteRolledBack(ctx context.Context, copied []Volume, withDisks bool) (pending, inUse string, err error) {
	use, err := t.Use(ctx, copied)
	if err == nil {
		inUse, err = t.InUse(ctx, use, withDisks)
	}
	if inUse != "" || err != nil {
		return "", inUse, err
	}
	// The VMInstance is the only other proof that a guest has written to the disks.
	if err := t.RememberRun(ctx, use); err != nil {
		return "", "", err
	}
	if pending, err := deleteNamed(ctx, instances.In(t.Kube, t.Namespace), t.Owner, "VMInstance", t.Name); pending != "" || err != nil {
		return pending, "", err
	}
	if rendered := use.Find(func(u User) bool { return u.Ours || u.OnOurDisks && u.outlivesOurs() }); rendered != nil {
		return "the deletion of " + rendered.String(), "", nil
	}
	if withDisks {
		pending, err = t.deleteNamedDisks(ctx)
	}
	return pending, "", err
}

// deleteNamedDisks goes in the order in which one part needs the next.
func (t Target) deleteNamedDisks(ctx context.Context) (pending string, err error) {
	var claims []string
	for _, disk := range t.Disks {
		claims = append(claims, DiskClaim(disk))
	}
	if pending, err = deleteNamed(ctx, disks.In(t.Kube, t.Namespace), t.Owner, "VMDisk", t.Disks...); pending != "" || err != nil {
		return pending, err
	}
	if pending, err = deleteNamed(ctx, dataVolumes.In(t.Kube, t.Namespace), t.Owner, "DataVolume", claims...); pending != "" || err != nil {
		return pending, err
	}
	return deleteNamed(ctx, k8sclient.Claims.In(t.Kube, t.Namespace), t.Owner, "claim", claims...)
}

// deletable is the apps or the objects of one kind in a namespace.
type deletable[T any] interface {
	Get(ctx context.Context, name string) (*T, error)
	Delete(ctx context.Context, object *T, propagation metav1.DeletionPropagation) error
}

// deleteNamed asks for the name as well as the label. The tenant has had these objects, and may have saved a disk in a copy of one, label and all.
func deleteNamed[T any](ctx context.Context, all deletable[T], owner k8sclient.Owner, kind string, names ...string) (pending string, err error) {
	for _, name := range names {
		found, err := all.Get(ctx, name)
		if err == nil && found != nil && owner.Owns(any(found).(metav1.Object)) {
			pending, err = "the deletion of "+kind+" "+name, all.Delete(ctx, found, metav1.DeletePropagationBackground)
		}
		if err != nil {
			return "", err
		}
	}
	return pending, nil
}
