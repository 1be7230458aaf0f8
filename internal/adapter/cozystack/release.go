package cozystack

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

const (
	fluxGroup     = "helm.toolkit.fluxcd.io"
	fluxFinalizer = "finalizers.fluxcd.io"
	// kindLabel says which kind of app a release is.
	kindLabel = "apps.cozystack.io/application.kind"
	// appKeyPrefix is put before each label and annotation of an app, on its release.
	appKeyPrefix = "apps.cozystack.io-"
)

// release is a HelmRelease. Its values are its app's spec, without the chart's defaults.
type release[Values any] struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Suspend bool       `json:"suspend"`
		Install helmAction `json:"install"`
		Upgrade helmAction `json:"upgrade"`
		Values  Values     `json:"values"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration      int64              `json:"observedGeneration"`
		LastAttemptedGeneration int64              `json:"lastAttemptedGeneration"`
		Conditions              []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

type helmAction struct {
	DisableWait bool `json:"disableWait"`
}

func releasesOf[Values any]() k8sclient.Kind[release[Values]] {
	return k8sclient.Kind[release[Values]]{APIVersion: fluxGroup + "/v2", Name: "HelmRelease", Resource: "helmreleases"}
}

// waits reports whether Flux keeps a worker on the release until what it renders is ready.
func (r *release[Values]) waits() bool {
	return !r.Spec.Install.DisableWait || !r.Spec.Upgrade.DisableWait
}

// withoutWait adds to a release's edits those that turn that wait off. A halted VM is never ready, and
// neither is a running one whose template has changed since its start, as the chart's does at the next upgrade.
func withoutWait(edits ...k8sclient.Edit) []k8sclient.Edit {
	return append(edits,
		k8sclient.Edit{Op: "add", Path: "/spec/install/disableWait", Value: true},
		k8sclient.Edit{Op: "add", Path: "/spec/upgrade/disableWait", Value: true})
}

// ensureDisk creates a VMDisk and turns its wait off, which saves downtime twice over. Flux rests for
// most of a second after its first look at a release unless the release changes, and a wait looks only every five.
func (t Target) ensureDisk(ctx context.Context, want *app[diskSpec]) (*app[diskSpec], error) {
	all := disks.In(t.Kube, t.Namespace)
	disk, err := all.Ensure(ctx, want)
	if err != nil || disk.release != nil && !disk.release.waits() {
		return disk, err
	}
	return all.Edit(ctx, disk, withoutWait()...)
}

// pastOlderValues reports whether Flux will apply no values but the present ones. That is so once it has taken
// them up, and also while they wait for a worker if it has finished with those just before and is not at work.
func (r *release[Values]) pastOlderValues() bool {
	s := r.Status
	idle := meta.IsStatusConditionTrue(s.Conditions, "Ready") && meta.FindStatusCondition(s.Conditions, "Reconciling") == nil
	return max(s.ObservedGeneration, s.LastAttemptedGeneration) == r.Generation || idle && s.ObservedGeneration == r.Generation-1
}
