package cozystack

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vmferry/vmferry/k8sclient"
)

// useAnnotation remembers on a claim what is forgotten with its VM. It holds the UID of the import's VMInstance from
// before that can start, and guestRan once a guest has been seen on the disk. So a disk is known to be unused
// only while that very VMInstance is there to show that it never ran.
const (
	useAnnotation = "vmferry.io/used-by"
	guestRan      = "a guest"
)

// Use is what has become of the copies of a source's disks.
type Use struct {
	Users []User
	// Disks counts the claims of this import's copy that have left staging.
	Disks  int
	claims []*corev1.PersistentVolumeClaim
}

// Use reads the cluster. copied is the volumes that the record knows.
func (t Target) Use(ctx context.Context, copied []Volume) (use Use, err error) {
	claims, err := t.copiedClaims(ctx, copied)
	if err != nil {
		return use, err
	}
	for _, claim := range claims.ours {
		use.claims = append(use.claims, claim)
	}
	use.Disks = len(use.claims)
	if use.Disks == 0 && len(claims.others) == 0 && copied == nil {
		// Nothing seems to have been handed off, and a broken Cozystack must not keep the source off.
		if ours, _, _ := t.Started(ctx); !ours {
			return use, nil
		}
	}
	use.Users, err = t.usersOf(ctx, claims)
	return use, err
}

// Find returns the first user that matches, or nil.
func (u Use) Find(matches func(User) bool) *User {
	if at := slices.IndexFunc(u.Users, matches); at >= 0 {
		return &u.Users[at]
	}
	return nil
}

// Ours returns the VMInstance that the import made, or nil.
func (u Use) Ours() *User { return u.Find(func(user User) bool { return user.Ours }) }

// GuestRan says how a guest is known to have run on this import's disks, or returns "".
func (u Use) GuestRan() string {
	switch user := u.Find(func(user User) bool { return user.HasRun && (user.Ours || user.OnOurDisks) }); {
	case user != nil && user.Runs:
		return user.String() + " runs on the copied disks"
	case user != nil:
		return user.String() + " has run on the copied disks"
	case slices.ContainsFunc(u.claims, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Annotations[useAnnotation] == guestRan }):
		return "a guest has run on the copied disks"
	}
	return ""
}

// RememberRun writes on the claims that a guest has run on them, if one has.
func (t Target) RememberRun(ctx context.Context, use Use) error {
	if use.GuestRan() == "" {
		return nil
	}
	return t.annotateUse(ctx, use.claims, func(string) string { return guestRan })
}

// WhyKeep says why the disks of an import that has not committed may not be deleted, or returns "".
func (t Target) WhyKeep(ctx context.Context, use Use) (string, error) {
	if ran := use.GuestRan(); ran != "" {
		return ran, nil
	}
	// A VirtualMachine of the target's name is ours, and outlives our VMInstance by a moment.
	if user := use.Find(func(u User) bool { return u.OnOurDisks && !u.Ours && (u.Kind == instances.Name || !u.Namesake) }); user != nil {
		return user.String() + " has the copied disks", nil
	}
	for _, claim := range use.claims {
		if mark, ours := claim.Annotations[useAnnotation], use.Ours(); mark != "" && (ours == nil || ours.uid != mark) {
			return "someone deleted VMInstance " + t.Namespace + "/" + t.Name + ", and with it the proof that no guest ran on the copied disks", nil
		}
	}
	return t.mountedBy(ctx, use)
}

func (t Target) mountedBy(ctx context.Context, use Use) (string, error) {
	if use.Disks == 0 {
		return "", nil
	}
	running, err := pods.In(t.Kube, t.Namespace).List(ctx, "app!=containerized-data-importer")
	for _, pod := range running {
		for _, volume := range pod.Spec.Volumes {
			mounted := volume.PersistentVolumeClaim
			if mounted != nil && slices.ContainsFunc(use.claims, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Name == mounted.ClaimName }) {
				return "Pod " + t.Namespace + "/" + pod.Name + " has mounted a copied disk", nil
			}
		}
	}
	return "", err
}

// offerDisks names the VMInstance on its claims. The name of an earlier one stays, since that may have run.
func (t Target) offerDisks(ctx context.Context, instanceUID string) error {
	claims, err := t.handedOff(ctx)
	if err != nil {
		return err
	}
	return t.annotateUse(ctx, claims, func(mark string) string {
		if mark != "" {
			return mark
		}
		return instanceUID
	})
}

// annotateUse changes the annotation of each very claim that was read.
func (t Target) annotateUse(ctx context.Context, claims []*corev1.PersistentVolumeClaim, change func(mark string) string) error {
	for _, claim := range claims {
		mark := claim.Annotations[useAnnotation]
		if change(mark) == mark || !t.Owner.Owns(claim) {
			continue
		}
		patch := fmt.Sprintf(`{"metadata":{"uid":%q,"annotations":{%q:%q}}}`, claim.UID, useAnnotation, change(mark))
		if _, err := k8sclient.Claims.In(t.Kube, claim.Namespace).Merge(ctx, claim.Name, patch); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// Volumes reads from the tenant's claims what a record would have noted before the handoff. It leaves out a disk that has none.
func (t Target) Volumes(ctx context.Context, use Use) (volumes []Volume, err error) {
	for _, disk := range t.Disks {
		for _, claim := range use.claims {
			if claim.Name != DiskClaim(disk) || claim.Status.Phase != corev1.ClaimBound {
				continue
			}
			volume, err := t.Inspect(ctx, disk, claim)
			if err != nil {
				return nil, err
			}
			volumes = append(volumes, volume)
		}
	}
	return volumes, nil
}
