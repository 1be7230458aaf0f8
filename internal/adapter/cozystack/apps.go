package cozystack

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vmferry/vmferry/k8sclient"
)

// app is a VMInstance or a VMDisk.
type app[Spec any] struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
	// release is what the app was read from. It is nil for one that has only just been created.
	release *release[Spec]
}

// unready says why the app's release is not installed, or returns "".
// Creating an app succeeds even when its chart cannot render.
func (a *app[Spec]) unready() string {
	var ready *metav1.Condition
	if a.release != nil {
		ready = meta.FindStatusCondition(a.release.Status.Conditions, "Ready")
	}
	switch {
	case ready == nil:
		return "Flux has not taken it up yet"
	case ready.Status != metav1.ConditionTrue:
		return ready.Reason + ": " + ready.Message
	}
	return ""
}

// appKind is a kind of app, and how its releases are named.
type appKind[Spec any] struct {
	APIVersion, Name, Resource string
	prefix                     string
}

// apps is the apps of one kind in one namespace, with the methods of k8sclient.Objects.
//
// Only a creation goes through Cozystack's apps API. That API reads from a cache, ignores a patch's tests and
// a deletion's UID, and drops Flux's finalizer at each update (pkg/registry/apps/application/rest.go). So
// all else goes to the HelmRelease of which an app is a view, where Kubernetes keeps its usual promises.
type apps[Spec any] struct {
	kind     appKind[Spec]
	api      k8sclient.Objects[app[Spec]]
	releases k8sclient.Objects[release[Spec]]
}

func (k appKind[Spec]) In(kube *k8sclient.Client, namespace string) apps[Spec] {
	return apps[Spec]{
		kind: k, releases: releasesOf[Spec]().In(kube, namespace),
		api: k8sclient.Kind[app[Spec]]{APIVersion: k.APIVersion, Name: k.Name, Resource: k.Resource}.In(kube, namespace),
	}
}

// Served reports whether the cluster has the kind.
func (a apps[Spec]) Served(ctx context.Context) (bool, error) { return a.api.Served(ctx) }

// Get returns nil if there is no such app.
func (a apps[Spec]) Get(ctx context.Context, name string) (*app[Spec], error) {
	r, err := a.releases.Get(ctx, a.kind.prefix+name)
	if r == nil {
		return nil, err
	}
	return a.view(r), nil
}

func (a apps[Spec]) view(r *release[Spec]) *app[Spec] {
	own := func(all map[string]string) map[string]string {
		found := map[string]string{}
		for key, value := range all {
			if key, ok := strings.CutPrefix(key, appKeyPrefix); ok {
				found[key] = value
			}
		}
		return found
	}
	return &app[Spec]{Spec: r.Spec.Values, release: r, ObjectMeta: metav1.ObjectMeta{
		Name: strings.TrimPrefix(r.Name, a.kind.prefix), Namespace: r.Namespace, UID: r.UID,
		DeletionTimestamp: r.DeletionTimestamp, Labels: own(r.Labels), Annotations: own(r.Annotations),
	}}
}

// List reads the apps that match a label selector.
func (a apps[Spec]) List(ctx context.Context, selector string) (found []*app[Spec], err error) {
	requirements, err := labels.ParseToRequirements(selector)
	if err != nil {
		return nil, fmt.Errorf("read selector %q: %w", selector, err)
	}
	ofReleases := kindLabel + "=" + a.kind.Name
	for _, r := range requirements {
		ofReleases += "," + strings.Replace(r.String(), r.Key(), appKeyPrefix+r.Key(), 1)
	}
	releases, err := a.releases.List(ctx, ofReleases)
	for _, r := range releases {
		found = append(found, a.view(r))
	}
	return found, err
}

// LabelledWith lists the apps that match a label selector, each with its owner. A cluster without Flux has none.
func (a apps[Spec]) LabelledWith(ctx context.Context, selector string) (found []k8sclient.Labelled, err error) {
	all, err := a.List(ctx, selector)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	for _, one := range all {
		found = append(found, k8sclient.Labelled{Kind: a.kind.Name, Namespace: one.Namespace, Name: one.Name, Owner: k8sclient.Owner(one.Labels[k8sclient.OwnerLabel])})
	}
	return found, err
}

// Watch wakes a wait when an app that has a label changes.
func (a apps[Spec]) Watch(label, namespace, name string) k8sclient.Watch {
	return a.releases.Watch(appKeyPrefix+label, namespace, a.kind.prefix+name)
}

// Ensure creates an app made with Owner.Meta, or returns the one that an earlier try created.
func (a apps[Spec]) Ensure(ctx context.Context, want *app[Spec]) (*app[Spec], error) {
	found, err := a.Get(ctx, want.Name)
	if err != nil {
		return nil, err
	}
	if found == nil {
		made, createErr := a.api.Create(ctx, want)
		if createErr == nil {
			return made, nil
		}
		// The reply may be lost, and Cozystack reports a duplicate as a plain server error.
		if found, err = a.Get(ctx, want.Name); found == nil {
			return nil, errors.Join(createErr, err)
		}
	}
	if !k8sclient.Owner(want.Labels[k8sclient.OwnerLabel]).Owns(found) {
		return nil, &k8sclient.NotOursError{Object: a.describe(found)}
	}
	return found, nil
}

// Edit applies a JSON patch to the release of the very app that was read.
func (a apps[Spec]) Edit(ctx context.Context, read *app[Spec], edits ...k8sclient.Edit) (*app[Spec], error) {
	r, err := a.releases.Edit(ctx, a.kind.prefix+read.Name, append([]k8sclient.Edit{{Op: "test", Path: "/metadata/uid", Value: read.UID}}, edits...)...)
	if err != nil {
		return nil, err
	}
	return a.view(r), nil
}

// Delete removes the very app that Get or List returned, and not a later one of the same name. Absence is success.
func (a apps[Spec]) Delete(ctx context.Context, read *app[Spec], propagation metav1.DeletionPropagation) error {
	r := read.release
	if r.DeletionTimestamp == nil && r.Status.LastAttemptedGeneration > 0 && !slices.Contains(r.Finalizers, fluxFinalizer) {
		// Someone has updated the app. Without the finalizer Flux would not uninstall it, and its VM would stay.
		_, err := a.Edit(ctx, read, k8sclient.Edit{Op: "add", Path: "/metadata/finalizers", Value: append(slices.Clone(r.Finalizers), fluxFinalizer)})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return a.releases.Delete(ctx, r, propagation)
}

// DeleteAll deletes what matches a label selector, and names the apps that it found. They are gone once it finds none.
func (a apps[Spec]) DeleteAll(ctx context.Context, selector string) (found []string, err error) {
	if selector == "" {
		return nil, errors.New("refusing to delete without a selector")
	}
	all, err := a.List(ctx, selector)
	for _, one := range all {
		found = append(found, a.describe(one))
		err = errors.Join(err, a.Delete(ctx, one, metav1.DeletePropagationBackground))
	}
	return found, err
}

func (a apps[Spec]) describe(one *app[Spec]) string {
	return a.kind.Name + " " + path.Join(one.Namespace, one.Name)
}
