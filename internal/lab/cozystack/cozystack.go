// Package cozystack stands in for Cozystack's apps API, Flux, and the vm-disk and vm-instance charts.
// As there, an app is only a view of a HelmRelease, and Flux applies a change when it has a worker free.
package cozystack

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

const (
	appsGroup   = "apps.cozystack.io"
	appsVersion = appsGroup + "/v1alpha1"
	// kindLabel says which kind of app a release is.
	kindLabel = appsGroup + "/application.kind"
	// shardLabel says which helm-controller a release goes to. The lab has one.
	shardLabel, shard = "sharding.fluxcd.io/key", "tenants"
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
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec,omitempty"`
	Status            struct {
		Conditions []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type release struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ChartRef struct {
			Name string `json:"name"`
		} `json:"chartRef"`
		Install action          `json:"install"`
		Upgrade action          `json:"upgrade"`
		Values  json.RawMessage `json:"values,omitempty"`
	} `json:"spec"`
	Status releaseStatus `json:"status,omitzero"`
}

// action is how Helm installs or upgrades.
type action struct {
	DisableWait bool            `json:"disableWait,omitempty"`
	Timeout     metav1.Duration `json:"timeout"`
}

type releaseStatus struct {
	ObservedGeneration      int64              `json:"observedGeneration,omitempty"`
	LastAttemptedGeneration int64              `json:"lastAttemptedGeneration,omitempty"`
	LastAttemptedDigest     string             `json:"lastAttemptedConfigDigest,omitempty"`
	Conditions              []metav1.Condition `json:"conditions,omitempty"`
}

// chart installs and uninstalls a release. problem is a failure to render or apply, which Flux reports and retries.
type chart interface {
	// check fails as the templates would, and changes nothing.
	check(ctx context.Context, r *release) (problem, err error)
	install(ctx context.Context, r *release) (problem, err error)
	// ready reports whether what was installed is, as Flux's wait sees it. A halted VM is not.
	ready(ctx context.Context, r *release) (bool, error)
	uninstall(ctx context.Context, namespace, name string) error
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
