// Package cozystack stands in for Cozystack's apps API, Flux, and the vm-disk
// and vm-instance charts. Like them, it applies a change late, and not at once.
package cozystack

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/k8sclient"
)

const (
	appsVersion = "apps.cozystack.io/v1alpha1"
	// finalizer keeps a deleted app until it is uninstalled, as Flux's keeps its HelmRelease.
	finalizer = "lab.vmferry.io/uninstall"
)

// The kinds of app.
var (
	Instances = k8sclient.Kind[App]{APIVersion: appsVersion, Name: "VMInstance", Resource: "vminstances"}
	Disks     = k8sclient.Kind[App]{APIVersion: appsVersion, Name: "VMDisk", Resource: "vmdisks"}

	releases = k8sclient.Kind[release]{APIVersion: "helm.toolkit.fluxcd.io/v2", Name: "HelmRelease", Resource: "helmreleases"}
	prefixes = map[string]string{Instances.Name: "vm-instance-", Disks.Name: "vm-disk-"}
)

// App is a VMInstance or a VMDisk. Its spec is a chart's values.
type App struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec,omitempty"`
	Status            struct {
		Conditions []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type release struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Values json.RawMessage `json:"values,omitempty"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64 `json:"observedGeneration"`
	} `json:"status,omitzero"`
}

// chart installs and uninstalls a release. problem is a failure to render, which Flux reports and retries.
type chart interface {
	install(ctx context.Context, r *release) (problem, err error)
	uninstall(ctx context.Context, namespace, name string) error
}

type flux struct {
	*control.Cluster
	kind   k8sclient.Kind[App]
	chart  chart
	timers control.Timers
	// underWay holds the *release that is being applied, as it was when that began.
	underWay sync.Map
}

// Start runs the stand-in.
func Start(c *control.Cluster, firmwareField bool) {
	for _, f := range []*flux{{Cluster: c, kind: Instances, chart: instanceChart{c, firmwareField}}, {Cluster: c, kind: Disks, chart: diskChart{c}}} {
		control.Run(c, control.Watch(c, f.kind), f.reconcile)
	}
}

func (f *flux) reconcile(ctx context.Context, namespace, name string) (time.Duration, error) {
	apps := f.kind.In(f.Kube, namespace)
	app, err := apps.Get(ctx, name)
	if app == nil {
		return 0, err
	}
	if app.DeletionTimestamp != nil {
		return f.uninstall(ctx, app)
	}
	current, err := f.mirror(ctx, app)
	if err != nil || current.Status.ObservedGeneration == current.Generation {
		return 0, err
	}
	stored, _ := f.underWay.LoadOrStore(app.UID, current)
	applying := stored.(*release)
	if left := f.timers.Left(fmt.Sprint(applying.UID, applying.Generation), f.Delay); left > 0 {
		return left, nil
	}
	problem, err := f.chart.install(ctx, applying)
	if err != nil {
		return 0, err
	}
	f.underWay.Delete(app.UID)
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "InstallSucceeded", Message: "Helm install succeeded"}
	if problem != nil {
		ready = metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: "InstallFailed", Message: problem.Error()}
	}
	if meta.SetStatusCondition(&app.Status.Conditions, ready) {
		if _, err := apps.Update(ctx, app, "status"); err != nil {
			return 0, err
		}
	}
	if problem != nil {
		return time.Second, nil //nolint:nilerr // the condition reports it
	}
	current.Status.ObservedGeneration = applying.Generation
	if _, err = releases.In(f.Kube, namespace).Update(ctx, current, "status"); applying.Generation != current.Generation {
		return time.Millisecond, err
	}
	return 0, err
}

// mirror keeps the HelmRelease that the real apps API is a view of.
func (f *flux) mirror(ctx context.Context, app *App) (*release, error) {
	all, name := releases.In(f.Kube, app.Namespace), prefixes[f.kind.Name]+app.Name
	r, err := all.Get(ctx, name)
	write := all.Update
	switch {
	case err != nil:
		return nil, err
	case r == nil:
		r, write = &release{ObjectMeta: metav1.ObjectMeta{Name: name}}, all.Create
	case control.Same(r.Spec.Values, app.Spec):
		return r, nil
	}
	r.Spec.Values = app.Spec
	return write(ctx, r)
}

func (f *flux) uninstall(ctx context.Context, app *App) (time.Duration, error) {
	if left := f.timers.Left("uninstall "+string(app.UID), f.Delay); left > 0 {
		return left, nil
	}
	name := prefixes[f.kind.Name] + app.Name
	if err := f.chart.uninstall(ctx, app.Namespace, name); err != nil {
		return 0, err
	}
	if err := deleteIf(ctx, releases.In(f.Kube, app.Namespace), name, func(*release) bool { return true }); err != nil {
		return 0, err
	}
	_, err := f.kind.In(f.Kube, app.Namespace).Merge(ctx, app.Name, `{"metadata":{"finalizers":null}}`)
	return 0, err
}

func deleteIf[T any](ctx context.Context, objects k8sclient.Objects[T], name string, ours func(*T) bool) error {
	object, err := objects.Get(ctx, name)
	if object == nil || !ours(object) {
		return err
	}
	return objects.Delete(ctx, object, metav1.DeletePropagationBackground)
}

// helmMeta marks an object as part of the release of the same name.
func helmMeta(r *release) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:        r.Name,
		Labels:      map[string]string{"app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": r.Name},
		Annotations: map[string]string{"meta.helm.sh/release-name": r.Name, "meta.helm.sh/release-namespace": r.Namespace},
	}
}

// notAdoptable is Helm's refusal of an existing object that is not marked as the release's.
func notAdoptable(object metav1.ObjectMeta) error {
	if object.Labels["app.kubernetes.io/managed-by"] == "Helm" &&
		object.Annotations["meta.helm.sh/release-name"] == object.Name && object.Annotations["meta.helm.sh/release-namespace"] == object.Namespace {
		return nil
	}
	return fmt.Errorf("%q exists and cannot be imported into the current release: invalid ownership metadata", object.Name)
}
