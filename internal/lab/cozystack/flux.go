package cozystack

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/k8sclient"
)

// What Cozystack sets, in packages/system/flux-shard-operator/values.yaml and pkg/cmd/server/start.go.
const (
	FluxWorkers   = 5
	FluxTimeout   = 10 * time.Minute
	retryInterval = 30 * time.Second
	// requeueDelay is helm-controller's --min-retry-delay.
	requeueDelay  = 750 * time.Millisecond
	fluxNamespace = "cozy-fluxcd"
)

const finalizer = "finalizers.fluxcd.io"

// Flux follows helm-controller 1.5. A release keeps its worker while Helm waits
// for it to become ready, and takes no new values and no deletion meanwhile.
type Flux struct {
	*control.Cluster
	charts map[string]chart
	queue  workqueue.TypedDelayingInterface[cache.ObjectName]
	meter  meter
	// waits holds, for each release that is waited for, a channel that tells of a change to what it rendered.
	waits sync.Map
}

// StartFlux runs the stand-in.
func StartFlux(ctx context.Context, c *control.Cluster, firmwareField bool) (*Flux, error) {
	f := &Flux{
		Cluster: c, queue: workqueue.NewTypedDelayingQueue[cache.ObjectName](),
		charts: map[string]chart{Instances.Name: &instanceChart{Cluster: c, firmwareField: firmwareField}, Disks.Name: diskChart{c}},
	}
	// A change of status or metadata alone, such as the loss of the finalizer, is not noticed.
	generations := map[string]int64{}
	control.Watch(c, releases).OnEvent(func(r metav1.Object) {
		if uid := string(r.GetUID()); generations[uid] != r.GetGeneration() && f.charts[r.GetLabels()[kindLabel]] != nil {
			generations[uid] = r.GetGeneration()
			f.meter.enqueued(cache.MetaObjectToName(r))
			f.queue.Add(cache.MetaObjectToName(r))
		}
	})
	control.Watch(c, control.VMs).OnEvent(f.wakeWait)
	control.Watch(c, control.DataVolumes).OnEvent(f.wakeWait)
	startOVN(c)
	c.Go(func(ctx context.Context) {
		<-ctx.Done()
		f.queue.ShutDown()
	})
	for range FluxWorkers {
		c.Go(f.work)
	}
	return f, f.showController(ctx)
}

// showController makes the Pod by which the cluster shows how many workers there are.
func (f *Flux) showController(ctx context.Context) error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "flux-" + shard, Labels: map[string]string{"app.kubernetes.io/name": "flux-" + shard}}, Spec: control.PodSpec("helm-controller")}
	pod.Spec.Containers[0].Args = []string{"--watch-label-selector=" + shardLabel + "=" + shard, fmt.Sprint("--concurrent=", FluxWorkers)}
	pods := control.Pods.In(f.Kube, fluxNamespace)
	err := control.IgnoreExists(k8sclient.Namespaces.In(f.Kube, "").Create(ctx, &k8sclient.Meta{ObjectMeta: metav1.ObjectMeta{Name: fluxNamespace}}))
	if err := errors.Join(err, control.IgnoreExists(pods.Create(ctx, pod))); err != nil {
		return err
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	_, err = pods.UpdateStatus(ctx, pod)
	return err
}

func (f *Flux) work(ctx context.Context) {
	for key, stopped := f.queue.Get(); !stopped && ctx.Err() == nil; key, stopped = f.queue.Get() {
		f.meter.taken(key)
		switch failed, err := f.reconcile(ctx, key); {
		case err != nil:
			if !apierrors.IsConflict(err) && ctx.Err() == nil {
				f.Log().Warn("Flux failed", "release", key.String(), "error", err)
			}
			f.queue.AddAfter(key, 100*time.Millisecond)
		case failed:
			f.queue.AddAfter(key, retryInterval)
		}
		f.queue.Done(key)
	}
}

// reconcile reports whether Helm's action failed.
func (f *Flux) reconcile(ctx context.Context, key cache.ObjectName) (failed bool, err error) {
	all := releases.In(f.Kube, key.Namespace)
	r, err := all.Get(ctx, key.Name)
	if r == nil {
		return false, err
	}
	chart := f.charts[r.Labels[kindLabel]]
	if r.DeletionTimestamp != nil {
		return false, f.uninstall(ctx, r, chart)
	}
	if !slices.Contains(r.Finalizers, finalizer) {
		if r, err = f.setFinalizers(ctx, r, append(r.Finalizers, finalizer)); err != nil {
			return false, err
		}
		// The real one ends its turn here, and comes back sooner only for a release that has changed.
		if r.Generation == 1 {
			f.queue.AddAfter(key, requeueDelay)
			return false, nil
		}
	}
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(r.Spec.Values))
	if digest == r.Status.LastAttemptedDigest && meta.IsStatusConditionTrue(r.Status.Conditions, "Ready") {
		return false, f.report(ctx, r, func(s *releaseStatus) { s.LastAttemptedGeneration, s.ObservedGeneration = r.Generation, r.Generation })
	}
	verb, reason, how := "install", "Install", r.Spec.Install
	if r.Status.ObservedGeneration > 0 {
		verb, reason, how = "upgrade", "Upgrade", r.Spec.Upgrade
	}
	running := fmt.Sprintf("Running '%s' action with timeout of %s", verb, how.Timeout.Duration)
	if err := f.report(ctx, r, func(s *releaseStatus) {
		s.LastAttemptedGeneration, s.LastAttemptedDigest = r.Generation, digest
		s.set("Reconciling", metav1.ConditionTrue, "Progressing", running)
		s.set("Ready", metav1.ConditionUnknown, "Progressing", running)
	}); err != nil {
		return false, err
	}
	problem, err := f.helm(ctx, r, chart, how)
	if err != nil {
		return false, err
	}
	return problem != nil, f.report(ctx, r, func(s *releaseStatus) {
		s.ObservedGeneration = r.Generation
		if problem != nil {
			s.set("Reconciling", metav1.ConditionTrue, "ProgressingWithRetry", "retrying after "+retryInterval.String())
			s.set("Ready", metav1.ConditionFalse, reason+"Failed", fmt.Sprintf("Helm %s failed for release %s: %v", verb, key, problem))
			return
		}
		meta.RemoveStatusCondition(&s.Conditions, "Reconciling")
		s.set("Ready", metav1.ConditionTrue, reason+"Succeeded", fmt.Sprintf("Helm %s succeeded for release %s", verb, key))
	})
}

func (f *Flux) helm(ctx context.Context, r *release, chart chart, how action) (problem, err error) {
	if problem, err := chart.check(ctx, r); problem != nil || err != nil {
		return problem, err
	}
	if err := f.takeTime(ctx); err != nil {
		return nil, err
	}
	if problem, err := chart.install(ctx, r); problem != nil || err != nil || how.DisableWait {
		return problem, err
	}
	return f.wait(ctx, r, chart, how.Timeout.Duration)
}

func (f *Flux) wait(ctx context.Context, r *release, chart chart, limit time.Duration) (problem, err error) {
	key, changed, timeout := cache.MetaObjectToName(r), make(chan struct{}, 1), time.After(limit)
	f.waits.Store(key, changed)
	defer f.waits.Delete(key)
	if ready, err := chart.ready(ctx, r); ready || err != nil {
		return nil, err
	}
	f.meter.waitBegan(key, r.Labels[kindLabel])
	defer func() { f.meter.waitEnded(key, problem != nil) }()
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-timeout:
			return fmt.Errorf("timeout waiting for: [%s status: 'InProgress']", key), nil
		case <-changed:
		}
		if ready, err := chart.ready(ctx, r); ready || err != nil {
			return nil, err
		}
	}
}

func (f *Flux) wakeWait(rendered metav1.Object) {
	if changed, waited := f.waits.Load(cache.MetaObjectToName(rendered)); waited {
		select {
		case changed.(chan struct{}) <- struct{}{}:
		default:
		}
	}
}

func (f *Flux) uninstall(ctx context.Context, r *release, chart chart) error {
	if err := f.takeTime(ctx); err != nil {
		return err
	}
	if err := chart.uninstall(ctx, r.Namespace, r.Name); err != nil {
		return err
	}
	_, err := f.setFinalizers(ctx, r, slices.DeleteFunc(r.Finalizers, func(name string) bool { return name == finalizer }))
	return err
}

func (f *Flux) takeTime(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-time.After(f.Delay):
	}
	return ctx.Err()
}

func (f *Flux) setFinalizers(ctx context.Context, r *release, names []string) (*release, error) {
	return releases.In(f.Kube, r.Namespace).Merge(ctx, r.Name, fmt.Sprintf(`{"metadata":{"uid":%q,"finalizers":%s}}`, r.UID, control.JSON(names)))
}

// report changes the status of a release, even if its spec has moved on since it was read.
func (f *Flux) report(ctx context.Context, r *release, change func(*releaseStatus)) error {
	all, latest := releases.In(f.Kube, r.Namespace), new(*r)
	for {
		change(&latest.Status)
		written, err := all.UpdateStatus(ctx, latest)
		if err == nil {
			r.ResourceVersion, r.Status = written.ResourceVersion, written.Status
		}
		if !apierrors.IsConflict(err) {
			return err
		}
		if latest, err = all.Get(ctx, r.Name); latest == nil || latest.UID != r.UID {
			return err
		}
	}
}

func (s *releaseStatus) set(kind string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&s.Conditions, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message})
}
