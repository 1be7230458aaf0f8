// Package cozystack stands in for Cozystack's apps API, Flux, and the vm-disk
// and vm-instance charts. Like them, it applies a change late, and not at once.
package cozystack

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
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
		ObservedGeneration      int64 `json:"observedGeneration"`
		LastAttemptedGeneration int64 `json:"lastAttemptedGeneration"`
	} `json:"status,omitzero"`
}

// chart installs and uninstalls a release. problem is a failure to render, which Flux reports and retries.
type chart interface {
	install(ctx context.Context, r *release) (problem, err error)
	// ready reports whether what was installed is, as Flux's wait sees it. A halted VM is not.
	ready(ctx context.Context, r *release) (bool, error)
	uninstall(ctx context.Context, namespace, name string) error
}

// action is one run of Helm. Until it ends, Flux takes no new values and no deletion.
type action struct {
	*release
	began, applied time.Time
}

type flux struct {
	*control.Cluster
	kind   k8sclient.Kind[App]
	chart  chart
	timers control.Timers
	// patience stands for the ten minutes that Cozystack lets Flux wait for a release to become ready.
	patience time.Duration
	// underWay holds each app's *action.
	underWay sync.Map
}

// Start runs the stand-in.
func Start(c *control.Cluster, firmwareField bool) {
	for _, f := range []*flux{
		{Cluster: c, kind: Instances, chart: instanceChart{c, firmwareField}, patience: 4 * time.Second},
		{Cluster: c, kind: Disks, chart: diskChart{c}, patience: 4 * time.Second},
	} {
		loop := control.Run(c, control.Watch(c, f.kind), f.reconcile)
		wake := func(object metav1.Object) {
			if name, ok := strings.CutPrefix(object.GetName(), prefixes[f.kind.Name]); ok {
				loop.Wake(object.GetNamespace(), name)
			}
		}
		control.Watch(c, control.VMs).OnEvent(wake)
		control.Watch(c, control.DataVolumes).OnEvent(wake)
	}
}

func (f *flux) reconcile(ctx context.Context, namespace, name string) (time.Duration, error) {
	apps := f.kind.In(f.Kube, namespace)
	app, err := apps.Get(ctx, name)
	if app == nil {
		return 0, err
	}
	running, busy := f.underWay.Load(app.UID)
	if app.DeletionTimestamp != nil && !busy {
		return f.uninstall(ctx, app)
	}
	current, err := f.mirror(ctx, app)
	if err != nil {
		return 0, err
	}
	if !busy && current.Status.ObservedGeneration == current.Generation {
		// The real one tries a release that timed out again and again, which comes to something only once it is ready.
		if last := meta.FindStatusCondition(app.Status.Conditions, "Ready"); f.kind != Disks || last == nil || last.Message != timedOut {
			return 0, nil
		}
		if ready, err := f.chart.ready(ctx, current); !ready {
			return 0, err
		}
	}
	all := releases.In(f.Kube, namespace)
	if !busy {
		current.Status.LastAttemptedGeneration = current.Generation
		if current, err = all.UpdateStatus(ctx, current); err != nil {
			return 0, err
		}
		running = &action{release: current, began: time.Now()}
		f.underWay.Store(app.UID, running)
	}
	ready, again, err := f.helm(ctx, running.(*action))
	if err != nil {
		return 0, err
	}
	if meta.SetStatusCondition(&app.Status.Conditions, ready) {
		if _, err := apps.UpdateStatus(ctx, app); err != nil {
			return 0, err
		}
	}
	if ready.Status == metav1.ConditionUnknown {
		return again, nil
	}
	if ready.Status == metav1.ConditionTrue || ready.Message == timedOut {
		current.Status.ObservedGeneration = running.(*action).Generation
		if _, err := all.UpdateStatus(ctx, current); err != nil {
			return 0, err
		}
	}
	f.underWay.Delete(app.UID)
	return again, nil
}

const timedOut = "timeout waiting for the release's resources to become ready"

// helm moves an action on, and returns the Ready condition: Unknown until the action has ended.
func (f *flux) helm(ctx context.Context, a *action) (ready metav1.Condition, again time.Duration, err error) {
	verdict := func(status metav1.ConditionStatus, reason, message string) metav1.Condition {
		return metav1.Condition{Type: "Ready", Status: status, Reason: reason, Message: message}
	}
	progressing := verdict(metav1.ConditionUnknown, "Progressing", "Running a Helm action")
	if left := f.Delay - time.Since(a.began); left > 0 {
		return progressing, left, nil
	}
	if a.applied.IsZero() {
		if problem, err := f.chart.install(ctx, a.release); problem != nil || err != nil {
			return verdict(metav1.ConditionFalse, "InstallFailed", fmt.Sprint(problem)), time.Second, err
		}
		a.applied = time.Now()
	}
	done, err := f.chart.ready(ctx, a.release)
	left := f.patience + 3*f.Delay - time.Since(a.applied)
	switch {
	case done:
		return verdict(metav1.ConditionTrue, "InstallSucceeded", "Helm action succeeded"), time.Millisecond, nil
	case left <= 0:
		return verdict(metav1.ConditionFalse, "InstallFailed", timedOut), time.Millisecond, err
	}
	return progressing, left, err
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
