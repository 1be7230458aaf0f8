package forklift

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

// DeleteAttempts removes an owner's Plans and all that came of them. Call it
// once its Migrations have stopped. It returns what to wait for before calling
// it again, or "" when all is gone.
func (c Client) DeleteAttempts(ctx context.Context, owner k8sclient.Owner) (pending string, err error) {
	return c.deleteAttempts(ctx, owner, c.archiveAndRemovePlan)
}

func (c Client) deleteAttempts(ctx context.Context, owner k8sclient.Owner, deletePlan func(context.Context, *plan) (string, error)) (pending string, err error) {
	list, err := noneIfUnserved(plans.In(c.Kube, c.Namespace).List(ctx, owner.Selector()))
	if err != nil {
		return "", err
	}
	for _, p := range list {
		if pending, err = deletePlan(ctx, p); pending != "" || err != nil {
			return pending, err
		}
	}
	_, migrationErr := noneIfUnserved(migrations.In(c.Kube, c.Namespace).DeleteAll(ctx, owner.Selector()))
	_, networkErr := noneIfUnserved(networkMaps.In(c.Kube, c.Namespace).DeleteAll(ctx, owner.Selector()))
	_, storageErr := noneIfUnserved(storageMaps.In(c.Kube, c.Namespace).DeleteAll(ctx, owner.Selector()))
	return "", errors.Join(migrationErr, networkErr, storageErr)
}

// archiveAndRemovePlan archives first, which is what makes Forklift stop and clean up.
func (c Client) archiveAndRemovePlan(ctx context.Context, p *plan) (pending string, err error) {
	all := plans.In(c.Kube, c.Namespace)
	if !p.Spec.Archived {
		// Forklift reports Archived even when it could not clean up, which it
		// cannot without a working provider (pkg/controller/plan/migration.go).
		state, err := c.Provider(ctx, p.Spec.Provider.Source.Name)
		if err != nil {
			return "", err
		}
		if state.UID != "" && state.Unready != "" {
			return "Provider " + p.Spec.Provider.Source.Name + " to work again (" + state.Unready + ")", nil
		}
		if p, err = all.Merge(ctx, p.Name, `{"spec":{"archived":true}}`); err != nil {
			return "", err
		}
	}
	if !p.Status.has("Archived") {
		return "Forklift to archive Plan " + p.Name, nil
	}
	return c.removePlan(ctx, p)
}

// DeleteAttemptsUnaided is DeleteAttempts for when Forklift does not answer. It neither cancels nor archives,
// so it leaves the snapshots of a warm copy. A controller that comes back finds no Migration to go on with.
func (c Client) DeleteAttemptsUnaided(ctx context.Context, owner k8sclient.Owner) (pending string, err error) {
	if _, err := noneIfUnserved(migrations.In(c.Kube, c.Namespace).DeleteAll(ctx, owner.Selector())); err != nil {
		return "", err
	}
	return c.deleteAttempts(ctx, owner, c.removePlan)
}

func (c Client) removePlan(ctx context.Context, p *plan) (pending string, err error) {
	// The Plan's UID is the surest way to what it left, so it goes after that.
	if left, err := c.deleteProducts(ctx, p.Spec.TargetNamespace, p.selector()); len(left) > 0 || err != nil {
		return "the deletion of " + strings.Join(left, ", "), err
	}
	// An archive that meets a restart leaves Forklift's copy of the vCenter password, and says nothing.
	// The worker has no right to a tenant's Secrets, so for a Plan that copied there that is left to the upgrade's steps.
	err = k8sclient.Secrets.In(c.Kube, p.Spec.TargetNamespace).DeleteUnread(ctx, p.selector())
	if staged := p.Labels[k8sclient.StagedLabel] != ""; err != nil && (staged || !apierrors.IsForbidden(err)) {
		return "", err
	}
	if _, err := noneIfUnserved(migrations.In(c.Kube, c.Namespace).DeleteAll(ctx, k8sclient.Owner(p.Labels[k8sclient.OwnerLabel]).Selector())); err != nil {
		return "", err
	}
	return "", plans.In(c.Kube, c.Namespace).Delete(ctx, p, metav1.DeletePropagationBackground)
}

// deleteProducts removes what a Plan left in the target namespace. A claim that
// was handed to a VMDisk has none of Forklift's labels.
func (c Client) deleteProducts(ctx context.Context, namespace, selector string) (left []string, err error) {
	for _, deleteAll := range []func(context.Context, string) ([]string, error){
		scaffolds.In(c.Kube, namespace).DeleteAll, dataVolumes.In(c.Kube, namespace).DeleteAll, k8sclient.Claims.In(c.Kube, namespace).DeleteAll,
		jobs.In(c.Kube, namespace).DeleteAll, configMaps.In(c.Kube, namespace).DeleteAll,
	} {
		found, deleteErr := deleteAll(ctx, selector)
		left, err = append(left, found...), errors.Join(err, deleteErr)
	}
	return left, err
}

// planLabel is on all that Forklift makes for a Plan, with the Plan's UID.
const planLabel = "plan"

// selector matches what Forklift made for a Plan.
func (p *plan) selector() string { return planLabel + "=" + string(p.UID) }

// DeleteDataVolumes stops an owner's copies without Forklift's help, so that they let go of the source's disks.
// namespaces are where to look for those whose Plan is gone.
func (c Client) DeleteDataVolumes(ctx context.Context, owner k8sclient.Owner, namespaces []string) error {
	list, err := noneIfUnserved(plans.In(c.Kube, c.Namespace).List(ctx, owner.Selector()))
	for _, p := range list {
		_, deleteErr := dataVolumes.In(c.Kube, p.Spec.TargetNamespace).DeleteAll(ctx, p.selector())
		err = errors.Join(err, deleteErr)
	}
	if len(list) > 0 {
		return err
	}
	return errors.Join(err, c.eachLostPlan(ctx, owner, namespaces, func(namespace, selector string) error {
		_, err := dataVolumes.In(c.Kube, namespace).DeleteAll(ctx, selector)
		return err
	}))
}
