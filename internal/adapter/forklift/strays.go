package forklift

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vmferry/vmferry/internal/rules/naming"
	"github.com/vmferry/vmferry/k8sclient"
)

// DeleteStrays removes what Forklift made for an owner's Plans that are gone, as they are once its CRDs have been deleted.
// It returns what to wait for before calling it again, or "" when all is gone.
func (c Client) DeleteStrays(ctx context.Context, owner k8sclient.Owner, namespaces []string) (pending string, err error) {
	err = c.eachLostPlan(ctx, owner, namespaces, func(namespace, selector string) error {
		// The copy of the password goes first, because only the other objects lead to it. The worker has no right to one in a tenant's namespace.
		if err := k8sclient.Secrets.In(c.Kube, namespace).DeleteUnread(ctx, selector); err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		left, err := c.deleteProducts(ctx, namespace, selector)
		if len(left) > 0 {
			pending = "the deletion of " + strings.Join(left, ", ")
		}
		return err
	})
	return pending, err
}

// eachLostPlan finds an owner's Plans by what Forklift made for them, whose names start with theirs.
func (c Client) eachLostPlan(ctx context.Context, owner k8sclient.Owner, namespaces []string, do func(namespace, selector string) error) (err error) {
	for _, namespace := range namespaces {
		uids := map[string]bool{}
		for _, kind := range []k8sclient.Kind[k8sclient.Meta]{scaffolds, configMaps, k8sclient.Kind[k8sclient.Meta](dataVolumes), k8sclient.Kind[k8sclient.Meta](k8sclient.Claims)} {
			found, listErr := noneIfUnserved(kind.In(c.Kube, namespace).List(ctx, planLabel))
			err = errors.Join(err, listErr)
			for _, object := range found {
				if strings.HasPrefix(object.Name, naming.StagedPrefix(string(owner))) {
					uids[object.Labels[planLabel]] = true
				}
			}
		}
		for _, uid := range slices.Sorted(maps.Keys(uids)) {
			err = errors.Join(err, do(namespace, planLabel+"="+uid))
		}
	}
	return err
}
