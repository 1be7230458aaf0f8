// Package forklift stands in for Forklift v2.11.5 and its inventory, for raw
// copies from vSphere. Its conditions and phases follow recordings of the real one.
package forklift

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/vcenter"
	"github.com/vmferry/vmferry/k8sclient"
)

// requeue is how often the real controller looks again at what is not finished.
const requeue = 3 * time.Second

// Forklift is the running stand-in.
type Forklift struct {
	*control.Cluster
	vcenter         *vcenter.VCenter
	precopyInterval time.Duration

	providers                control.Cache[provider]
	networkMaps, storageMaps control.Cache[resourceMap]
	plans                    control.Cache[plan]
	migrations               control.Cache[migration]
	dataVolumes              control.Cache[control.DataVolume]
	providerLoop             control.Loop

	timers control.Timers
	// loaded holds the UIDs of the providers whose inventory is there.
	loaded sync.Map
	// seen holds what the inventory last read of each VM.
	seen sync.Map
	// downUntil is when a restarted controller comes back, in Unix nanoseconds.
	downUntil atomic.Int64
}

// Start runs the stand-in. Serve the result over TLS as the inventory.
func Start(c *control.Cluster, v *vcenter.VCenter, precopyInterval time.Duration) *Forklift {
	f := &Forklift{
		Cluster: c, vcenter: v, precopyInterval: precopyInterval,
		providers: control.Watch(c, providers), networkMaps: control.Watch(c, networkMaps), storageMaps: control.Watch(c, storageMaps),
		plans: control.Watch(c, plans), migrations: control.Watch(c, migrations), dataVolumes: control.Watch(c, control.DataVolumes),
	}
	f.providerLoop = control.Run(c, f.providers, f.whileUp(f.reconcileProvider))
	control.Watch(c, k8sclient.Secrets).OnEvent(func(secret metav1.Object) { f.wakeProviders(secret.GetNamespace()) })
	control.Run(c, f.networkMaps, f.whileUp(f.mapReconciler(networkMaps, f.networkMaps)))
	control.Run(c, f.storageMaps, f.whileUp(f.mapReconciler(storageMaps, f.storageMaps)))
	planLoop := control.Run(c, f.plans, f.whileUp(f.reconcilePlan))
	migrationLoop := control.Run(c, f.migrations, f.whileUp(f.reconcileMigration))

	var links sync.Map // from a Plan's UID to its name
	f.migrations.OnChange(func(m *migration) { planLoop.Wake(m.Spec.Plan.Namespace, m.Spec.Plan.Name) })
	f.plans.OnChange(func(p *plan) {
		links.Store(string(p.UID), refTo(p.ObjectMeta))
		for _, m := range f.migrationsOf(p) {
			migrationLoop.Wake(m.Namespace, m.Name)
		}
	})
	wakePlan := func(object metav1.Object) {
		if p, ok := links.Load(object.GetLabels()["plan"]); ok {
			planLoop.Wake(p.(ref).Namespace, p.(ref).Name)
		}
	}
	f.dataVolumes.OnEvent(wakePlan)
	control.Watch(c, control.Jobs).OnEvent(wakePlan)
	return f
}

// Restart is a controller that is away for a while, and then loads its inventory afresh.
func (f *Forklift) Restart(away time.Duration) {
	f.downUntil.Store(time.Now().Add(away).UnixNano())
	f.loaded.Clear()
	f.timers.Reset()
	f.wakeProviders("")
}

func (f *Forklift) away() time.Duration { return time.Until(time.Unix(0, f.downUntil.Load())) }

func (f *Forklift) whileUp(reconcile control.Reconcile) control.Reconcile {
	return func(ctx context.Context, namespace, name string) (time.Duration, error) {
		if left := f.away(); left > 0 {
			return min(left, time.Second), nil
		}
		return reconcile(ctx, namespace, name)
	}
}

func (f *Forklift) wakeProviders(namespace string) {
	for _, p := range f.providers.Select(func(p metav1.Object) bool { return namespace == "" || p.GetNamespace() == namespace }) {
		f.providerLoop.Wake(p.Namespace, p.Name)
	}
}

// migrationsOf finds a Plan's Migrations by the owner reference that each is given.
func (f *Forklift) migrationsOf(p *plan) []*migration {
	return f.migrations.Select(func(m metav1.Object) bool {
		owners := m.GetOwnerReferences()
		return len(owners) > 0 && owners[0].UID == p.UID
	})
}
