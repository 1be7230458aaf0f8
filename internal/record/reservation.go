package record

import (
	"context"
	"errors"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/naming"
	"github.com/vmferry/vmferry/k8sclient"
)

var leases = k8sclient.Kind[coordinationv1.Lease]{APIVersion: "coordination.k8s.io/v1", Name: "Lease", Resource: "leases"}

func reservationName(target api.Target) string {
	return "target-" + naming.Hash(32, target.Namespace, target.Name)
}

// CheckReservation refuses a target name that another open import has reserved.
func (s Store) CheckReservation(ctx context.Context, r *Record) error {
	lease, err := leases.In(s.Kube, s.Namespace).Get(ctx, reservationName(r.Target))
	if lease == nil || k8sclient.Owner(r.Key).Owns(lease) {
		return err
	}
	holder := "another import"
	if lease.Spec.HolderIdentity != nil {
		holder = "import " + *lease.Spec.HolderIdentity
	}
	return api.Errorf(api.CodeTargetExists, "The name %s/%s is reserved by %s. Choose another with --name (name).", r.Target.Namespace, r.Target.Name, holder)
}

// Reserve holds the target's name until Release. The VMInstance is created only
// after the copy, so without this two VMs could both be shut down for one name.
func (s Store) Reserve(ctx context.Context, r *Record) error {
	_, err := leases.In(s.Kube, s.Namespace).Ensure(ctx, &coordinationv1.Lease{
		ObjectMeta: k8sclient.Owner(r.Key).Meta(reservationName(r.Target)),
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &r.ID},
	})
	if _, taken := errors.AsType[*k8sclient.NotOursError](err); taken {
		if refusal := s.CheckReservation(ctx, r); refusal != nil {
			return refusal
		}
	}
	return err
}

// Reserver returns the id of the import that holds a reservation, or "".
func (s Store) Reserver(ctx context.Context, reservation string) (string, error) {
	lease, err := leases.In(s.Kube, s.Namespace).Get(ctx, reservation)
	if lease == nil || lease.Spec.HolderIdentity == nil {
		return "", err
	}
	return *lease.Spec.HolderIdentity, nil
}

// Release frees the target's name.
func (s Store) Release(ctx context.Context, r *Record) error {
	_, err := leases.In(s.Kube, s.Namespace).DeleteAll(ctx, k8sclient.Owner(r.Key).Selector())
	return err
}
