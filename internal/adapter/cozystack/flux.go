package cozystack

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/readiness"
	"github.com/vmferry/vmferry/k8sclient"
)

// How Cozystack spreads tenants over helm-controllers (internal/fluxshardoperator/config.go).
const (
	fluxNamespace = "cozy-fluxcd"
	// shardLabel is on each release, and tenantShardLabel on a tenant's namespace.
	shardLabel       = "sharding.fluxcd.io/key"
	tenantShardLabel = "internal.cozystack.io/flux-shard"
	// firstShard has the tenants that have been given no other, and before 1.6 all of them.
	firstShard = "tenants"
)

var (
	ownAccess = k8sclient.Kind[authorizationv1.SelfSubjectAccessReview]{APIVersion: "authorization.k8s.io/v1", Name: "SelfSubjectAccessReview", Resource: "selfsubjectaccessreviews"}
	// anyReleases reads no values, whose shape differs from chart to chart.
	anyReleases = releasesOf[struct{}]()
)

// CheckReleaseRights refuses an account that could make a VMInstance but not turn its wait off, start it or halt it.
func (c Cluster) CheckReleaseRights(ctx context.Context, namespace string) error {
	review, err := ownAccess.In(c.Kube, "").Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "patch", Group: fluxGroup, Resource: anyReleases.Resource},
	}})
	if err != nil || review.Status.Allowed {
		return err
	}
	return api.Errorf(api.CodePermissionDenied, "The worker may not patch HelmReleases in %s, so it could neither keep Flux from waiting for the target nor start it. "+
		"Install or upgrade vmferry's chart, which grants that right and confines it.", namespace)
}

// ShardOf reads the helm-controller that a tenant's releases go to. Each import adds to those, so they come from a watch,
// and are listed only if that is broken or shows no free worker.
func (c Cluster) ShardOf(ctx context.Context, namespace string) (readiness.Shard, error) {
	tenant, err := k8sclient.Namespaces.In(c.Kube, "").Get(ctx, namespace)
	if err != nil {
		return readiness.Shard{}, err
	}
	name := firstShard
	if tenant != nil {
		name = cmp.Or(tenant.Labels[tenantShardLabel], firstShard)
	}
	all, selector := anyReleases.In(c.Kube, ""), shardLabel+"="+name
	shard, err := c.shard(ctx, name)
	if err != nil {
		return shard, err
	}
	if watched := k8sclient.SharedMirror(all, selector, unlessAtRest); watched.Current() {
		if shard.Releases = releasesNow(watched.List()); shard.Check() == nil {
			return shard, nil
		}
	}
	found, err := all.List(ctx, selector)
	var standings []*standing
	for _, r := range found {
		standings = append(standings, standingOf(r))
	}
	shard.Releases = releasesNow(standings)
	return shard, err
}

// Shards reads each helm-controller that has releases of tenants.
func (c Cluster) Shards(ctx context.Context) (all []readiness.Shard, err error) {
	found, err := anyReleases.In(c.Kube, "").List(ctx, shardLabel)
	if err != nil {
		return nil, err
	}
	byShard := map[string][]*standing{}
	for _, r := range found {
		byShard[r.Labels[shardLabel]] = append(byShard[r.Labels[shardLabel]], standingOf(r))
	}
	for _, name := range slices.Sorted(maps.Keys(byShard)) {
		shard, err := c.shard(ctx, name)
		if err != nil {
			return nil, err
		}
		shard.Releases = releasesNow(byShard[name])
		all = append(all, shard)
	}
	return all, nil
}

// shard has no releases yet.
func (c Cluster) shard(ctx context.Context, name string) (readiness.Shard, error) {
	controllers, err := pods.In(c.Kube, fluxNamespace).List(ctx, fmt.Sprintf("app.kubernetes.io/name in (helm-controller-%s,flux-%[1]s)", name))
	return readiness.Shard{Name: name, Workers: workersOf(controllers)}, err
}

// standing is what is kept of a release. RunningFor is left to releasesNow, since it grows with no change of the release.
type standing struct {
	readiness.Release
	suspended    bool
	runningSince time.Time
}

// unlessAtRest is nil for a release that cannot hold a worker, as nearly all of a large estate's cannot.
func unlessAtRest(r *release[struct{}]) *standing {
	if s := standingOf(r); s.Running || s.Failure != "" {
		return s
	}
	return nil
}

func standingOf(r *release[struct{}]) *standing {
	_, ours := r.Labels[appKeyPrefix+k8sclient.OwnerLabel]
	s := &standing{suspended: r.Spec.Suspend, Release: readiness.Release{
		Namespace: r.Namespace, Name: r.Name, Ours: ours, Waits: r.waits(), Changed: r.Status.LastAttemptedGeneration < r.Generation,
	}}
	// Flux also says Progressing while a release waits for its chart or for another release, which takes no worker.
	switch ready := meta.FindStatusCondition(r.Status.Conditions, "Ready"); {
	case ready == nil:
	case ready.Status == metav1.ConditionFalse:
		s.Failure = ready.Message
	case ready.Reason == "Progressing" && strings.HasPrefix(ready.Message, "Running '"):
		s.Running, s.runningSince = true, ready.LastTransitionTime.Time
	}
	return s
}

func releasesNow(standings []*standing) (releases []readiness.Release) {
	for _, s := range standings {
		if s == nil || s.suspended {
			continue
		}
		now := s.Release
		if now.Running {
			now.RunningFor = time.Since(s.runningSince)
		}
		releases = append(releases, now)
	}
	return releases
}

// workersOf reads the controller's flag. With no Pod by the names that Cozystack has used so far, it assumes the default.
func workersOf(controllers []*corev1.Pod) int {
	if len(controllers) == 0 {
		return readiness.DefaultFluxWorkers
	}
	for _, pod := range controllers {
		if !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }) {
			continue
		}
		for _, container := range pod.Spec.Containers {
			for _, arg := range container.Args {
				text, isFlag := strings.CutPrefix(arg, "--concurrent=")
				if count, err := strconv.Atoi(text); isFlag && err == nil {
					return count
				}
			}
		}
		return readiness.DefaultFluxWorkers
	}
	return 0
}

// StopWaiting turns Flux's wait off for a release that an import made. A wait that has begun still runs out.
func (c Cluster) StopWaiting(ctx context.Context, r readiness.Release) error {
	_, err := anyReleases.In(c.Kube, r.Namespace).Edit(ctx, r.Name, withoutWait()...)
	return err
}

// WaitsForVMs reports whether Flux is to wait for a VMInstance that anyone creates or updates through the apps API.
func (c Cluster) WaitsForVMs(ctx context.Context) (bool, error) {
	found, err := definitions.In(c.Kube, "").Get(ctx, "vm-instance")
	return found != nil && found.Annotations["release.cozystack.io/helm-install-disable-wait"] != "true", err
}
