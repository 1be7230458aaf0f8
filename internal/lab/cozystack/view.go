package cozystack

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/vmferry/vmferry/internal/lab/control"
)

const (
	// keyPrefix is put before each label and annotation of an app, on its release.
	keyPrefix = appsGroup + "-"
	// cacheLag is how far the apps API's reads are behind. The real one's lag is mostly shorter, and has no limit.
	cacheLag = 50 * time.Millisecond
)

func (r *release) app() *App {
	kind := r.Labels[kindLabel]
	unprefixed := func(all map[string]string) map[string]string {
		own := map[string]string{}
		for key, value := range all {
			if key, ok := strings.CutPrefix(key, keyPrefix); ok {
				own[key] = value
			}
		}
		return own
	}
	app := &App{TypeMeta: metav1.TypeMeta{APIVersion: appsVersion, Kind: kind}, Spec: r.Spec.Values, ObjectMeta: metav1.ObjectMeta{
		Name: strings.TrimPrefix(r.Name, prefixes[kind]), Namespace: r.Namespace, UID: r.UID, ResourceVersion: r.ResourceVersion,
		CreationTimestamp: r.CreationTimestamp, DeletionTimestamp: r.DeletionTimestamp, Labels: unprefixed(r.Labels), Annotations: unprefixed(r.Annotations),
	}}
	for _, c := range r.Status.Conditions {
		if c.Type == "Ready" {
			app.Status.Conditions = append(app.Status.Conditions, c)
		}
	}
	return app
}

// release keeps nothing of an earlier one: no owner, no finalizer, not even Flux's, and no change to its spec.
func (a *App) release(kind string, how action) *release {
	prefixed := func(own map[string]string) map[string]string {
		all := map[string]string{}
		for key, value := range own {
			all[keyPrefix+key] = value
		}
		return all
	}
	r := &release{ObjectMeta: metav1.ObjectMeta{
		Name: prefixes[kind] + a.Name, UID: a.UID, ResourceVersion: a.ResourceVersion, Labels: prefixed(a.Labels), Annotations: prefixed(a.Annotations),
	}}
	maps.Copy(r.Labels, map[string]string{kindLabel: kind, appsGroup + "/application.group": appsGroup, appsGroup + "/application.name": a.Name, shardLabel: shard})
	r.Spec.ChartRef.Name, r.Spec.Install, r.Spec.Upgrade, r.Spec.Values = strings.TrimSuffix(prefixes[kind], "-"), how, how, a.Spec
	return r
}

// view holds the apps as they were cacheLag ago.
type view struct {
	mu   sync.Mutex
	apps map[cache.ObjectName]*App
	// version is that of the latest change that it holds.
	version string
}

func newView(c *control.Cluster) *view {
	type change struct {
		at      time.Time
		name    cache.ObjectName
		version string
		now     *release
	}
	v, changes, current := &view{apps: map[cache.ObjectName]*App{}}, make(chan change, 1024), control.Watch(c, releases)
	c.Go(func(ctx context.Context) {
		current.OnEvent(func(r metav1.Object) {
			select {
			case changes <- change{time.Now(), cache.MetaObjectToName(r), r.GetResourceVersion(), current.Get(r.GetNamespace(), r.GetName())}:
			case <-ctx.Done():
			}
		})
		for {
			select {
			case <-ctx.Done():
				return
			case next := <-changes:
				time.Sleep(cacheLag - time.Since(next.at))
				v.mu.Lock()
				if delete(v.apps, next.name); next.now != nil {
					v.apps[next.name] = next.now.app()
				}
				v.version = next.version
				v.mu.Unlock()
			}
		}
	})
	return v
}

func (v *view) get(kind, namespace, name string) *App {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.apps[cache.NewObjectName(namespace, prefixes[kind]+name)]
}

func (v *view) list(matches func(*App) bool) (found []*App, version string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, app := range v.apps {
		if matches(app) {
			found = append(found, app)
		}
	}
	slices.SortFunc(found, func(a, b *App) int { return strings.Compare(a.Namespace+" "+a.Name, b.Namespace+" "+b.Name) })
	return found, v.version
}
