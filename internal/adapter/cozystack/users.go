package cozystack

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

// User is a VM, of any name and whoever made it, that is a copy of the source.
type User struct {
	// Kind is VMInstance, or one of KubeVirt's kinds for a VM that Cozystack does not manage.
	Kind, Namespace, Name string
	// Ours is true of the VMInstance that the import made, the only one that vmferry may start, halt or delete.
	Ours bool
	// OnOurDisks is false of a VM on another import's disks, and of a namesake on none of the copies.
	OnOurDisks bool
	// Namesake has the target's name and is not ours. On other disks, it may have been restored from the target's backup.
	Namesake bool
	// Runs is true of a VM that runs or is set to. HasRun stays true when it is halted again.
	Runs, HasRun bool
	// StartRequested and StartRevoked say that vmferry has started ours, or has halted it for good.
	StartRequested, StartRevoked bool

	uid    string
	onCopy bool
}

func (u User) String() string { return u.Kind + " " + u.Namespace + "/" + u.Name }

// OnCopy reports whether the VM has a disk that any import copied from the source.
func (u User) OnCopy() bool { return u.onCopy }

// Users lists the VMs that are, or may be, copies of the source, in the order of their names. copied is the volumes that the record knows.
func (t Target) Users(ctx context.Context, copied []Volume) ([]User, error) {
	claims, err := t.copiedClaims(ctx, copied)
	if err != nil {
		return nil, err
	}
	return t.usersOf(ctx, claims)
}

// RunningOnOtherImports lists the VMs that run on the disks of another import of the same source.
// It is only an early warning, since Use is read before any copy is started. So the API server's cache may say that there is none.
func (t Target) RunningOnOtherImports(ctx context.Context) ([]User, error) {
	if t.CopyOf == "" {
		return nil, nil
	}
	if len(t.EarlierOwners) == 0 {
		if claims, err := k8sclient.Claims.In(t.Kube, "").ListCached(ctx, t.ofOtherImports(), ""); len(claims) == 0 {
			return nil, err
		}
	}
	users, err := t.Users(ctx, nil)
	return slices.DeleteFunc(users, func(u User) bool { return !u.Runs || !u.onCopy || u.OnOurDisks }), err
}

func (t Target) usersOf(ctx context.Context, claims copiedClaims) (users []User, err error) {
	namespaces := map[string]bool{t.Namespace: true}
	for _, all := range []map[place]*corev1.PersistentVolumeClaim{claims.ours, claims.others} {
		for at := range all {
			namespaces[at.namespace] = true
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(namespaces)) {
		machines, err := t.machinesIn(ctx, namespace)
		if err != nil {
			return nil, err
		}
		for _, m := range machines {
			for _, claim := range m.claims {
				at := place{namespace, claim}
				m.OnOurDisks = m.OnOurDisks || claims.ours[at] != nil
				m.onCopy = m.OnOurDisks || m.onCopy || claims.others[at] != nil
			}
			if m.onCopy || m.Ours || m.Namesake {
				users = append(users, m.User)
			}
		}
	}
	return users, nil
}
