package forklift

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

// Attempts lists the Plans, Migrations and maps of every import.
func (c Client) Attempts(ctx context.Context) (all []k8sclient.Labelled, err error) {
	for _, list := range []func(context.Context) ([]k8sclient.Labelled, error){
		plans.In(c.Kube, c.Namespace).Labelled, migrations.In(c.Kube, c.Namespace).Labelled,
		networkMaps.In(c.Kube, c.Namespace).Labelled, storageMaps.In(c.Kube, c.Namespace).Labelled,
	} {
		found, err := list(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// HoldsWholeCopy reports whether a Migration of an owner has succeeded, and its claims have not been handed off.
func (c Client) HoldsWholeCopy(ctx context.Context, owner k8sclient.Owner) (bool, error) {
	t, err := c.Finished(ctx, owner)
	if t.State != Succeeded {
		return false, err
	}
	claims, err := k8sclient.Claims.In(c.Kube, "").List(ctx, t.selector())
	return len(claims) > 0, err
}

// Abandon is CancelMigrations and then DeleteAttempts, for an owner whose VM only its Plans know.
func (c Client) Abandon(ctx context.Context, owner k8sclient.Owner) (pending string, err error) {
	list, err := noneIfUnserved(plans.In(c.Kube, c.Namespace).List(ctx, owner.Selector()))
	if err != nil {
		return "", err
	}
	if len(list) > 0 && len(list[0].Spec.VMs) > 0 {
		if pending, err = c.CancelMigrations(ctx, owner, list[0].Spec.VMs[0].ID); pending != "" || err != nil {
			return pending, err
		}
	}
	return c.DeleteAttempts(ctx, owner)
}

// SharedProvider is a provider that vmferry made.
type SharedProvider struct {
	Name string
	// Source is empty for the destination.
	Source string
	stored *provider
}

// SharedProviders lists them.
func (c Client) SharedProviders(ctx context.Context) (found []SharedProvider, err error) {
	list, err := providers.In(c.Kube, c.Namespace).List(ctx, shared.Selector())
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	for _, p := range list {
		found = append(found, SharedProvider{p.Name, p.Labels[sourceLabel], p})
	}
	return found, err
}

// providerUser is what a Plan and a map have in common.
type providerUser struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Provider providerPair `json:"provider"`
	} `json:"spec"`
}

// ProviderUsers returns the Plans and maps that name each provider of the control namespace. They may be anyone's, in any namespace.
func (c Client) ProviderUsers(ctx context.Context) (map[string][]k8sclient.Labelled, error) {
	users := map[string][]k8sclient.Labelled{}
	for _, kind := range []k8sclient.Kind[providerUser]{
		k8sclient.Kind[providerUser](plans), k8sclient.Kind[providerUser](networkMaps), k8sclient.Kind[providerUser](storageMaps),
	} {
		list, err := noneIfUnserved(kind.In(c.Kube, "").List(ctx, ""))
		if err != nil {
			return nil, err
		}
		for _, user := range list {
			for _, ref := range []objectRef{user.Spec.Provider.Source, user.Spec.Provider.Destination} {
				if cmp.Or(ref.Namespace, user.Namespace) == c.Namespace {
					users[ref.Name] = append(users[ref.Name], k8sclient.Labelled{
						Kind: kind.Name, Namespace: user.Namespace, Name: user.Name, Owner: k8sclient.Owner(user.Labels[k8sclient.OwnerLabel]),
					})
				}
			}
		}
	}
	return users, nil
}

// DeleteProvider returns what to wait for before calling it again, or "" once the provider that was listed is gone.
func (c Client) DeleteProvider(ctx context.Context, p SharedProvider) (pending string, err error) {
	all := providers.In(c.Kube, c.Namespace)
	if err := all.Delete(ctx, p.stored, metav1.DeletePropagationBackground); err != nil && !apierrors.IsConflict(err) {
		return "", err
	}
	left, err := all.Get(ctx, p.Name)
	if left != nil && left.UID == p.stored.UID {
		return "the deletion of Provider " + p.Name, nil
	}
	return "", err
}

// RestoreProvider makes a deleted provider again.
func (c Client) RestoreProvider(ctx context.Context, p SharedProvider) error {
	_, err := providers.In(c.Kube, c.Namespace).Ensure(ctx, &provider{ObjectMeta: metav1.ObjectMeta{Name: p.Name, Labels: p.stored.Labels}, Spec: p.stored.Spec})
	return err
}
