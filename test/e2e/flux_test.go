package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/cozystack"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/k8sclient"
)

// The cluster lacks the annotation that turns Flux's wait off, so vmferry has only its own means. Each part leaves the cluster worse.
func TestWhereFluxWaitsForVMs(t *testing.T) {
	w := ownWorld(t, lab.Options{Estate: estate.Estate{FluxWaitsForVMs: true}})
	vms := func(n int) []estate.VM { return make([]estate.VM, n) }
	awaitHeld := func(t *testing.T, workers int) {
		eventually(t, func() error {
			if held := w.Flux.Stats().Waiting; len(held) != workers {
				return fmt.Errorf("the workers are held by %v", held)
			}
			return nil
		})
	}

	t.Run("ten halted targets, a wave of twenty and its rollback hold no worker", func(t *testing.T) {
		parked := w.newWave(t)
		standing := parked.alone(slices.Repeat([]estate.VM{{PoweredOn: no}}, 10)...)
		parked.exits(0, "wave", "start", parked.path())
		for _, s := range standing {
			require.Equal(t, "Halted", s.renderedVM().Spec.RunStrategy)
		}

		f := w.newWave(t)
		all := slices.Concat(slices.Concat(f.app(api.App{Name: "shop"}, vms(2), vms(4))...), f.alone(vms(14)...))
		assert.Equal(t, api.Totals{VMs: 20, Succeeded: 20}, f.exits(0, "wave", "start", f.path()).Totals)
		for _, s := range all {
			require.True(t, s.targetRuns(), s.vm.Name)
		}
		f.exits(0, "rollback", f.Name, "--yes")
		for _, s := range all {
			s.assertRolledBack()
			s.released(s.vm.Name)
		}

		stats := w.Flux.Stats()
		t.Logf("Flux: %+v", stats)
		assert.Zero(t, stats.Timeouts)
		assert.Zero(t, stats.WaitsForVMs)
		assert.Empty(t, stats.Waiting)
		assert.Zero(t, stats.Queued)
	})

	changed := w.subject(t, estate.VM{})
	t.Run("a tenant's change to a running target holds one", func(t *testing.T) {
		s := changed
		s.ok(s.auto()...)
		s.released(s.vm.Name)
		must(vmInstances.In(s.kube, s.tenant).Merge(t.Context(), s.vm.Name, `{"spec":{"external":true}}`))(t)
		awaitHeld(t, 1)
		findings, exit := w.doctor(t)
		assert.Regexp(t, `warning flux-wait: .*helm-install-disable-wait=true`, findings)
		assert.Zero(t, exit, findings)
	})

	t.Run("while others hold them all, no source is stopped, and a rollback still ends", func(t *testing.T) {
		moved, next := w.subject(t, estate.VM{}), w.subject(t, estate.VM{})
		moved.ok(moved.auto()...)
		moved.released(moved.vm.Name)
		next.start()
		neighbour := w.subject(t, estate.VM{})
		for i := range cozystack.FluxWorkers {
			neighbour.apply(fmt.Sprintf(`{apiVersion: apps.cozystack.io/v1alpha1, kind: VMInstance, metadata: {name: off-%d}, spec: {runStrategy: Halted}}`, i))
		}
		awaitHeld(t, cozystack.FluxWorkers)

		next.ok("approve", next.id)
		late := w.subject(t, estate.VM{})
		assert.Contains(t, fmt.Sprint(late.start().Warnings), "All 5 workers")
		findings, exit := w.doctor(t)
		assert.Regexp(t, `failed flux: All 5 workers.*`+neighbour.tenant+`/vm-instance-off-0.*disableWait`, findings)
		assert.Equal(t, 1, exit)
		moved.ok("rollback", moved.id, "--yes")
		moved.assertRolledBack()

		assert.Equal(t, api.CodeFluxBusy, next.await(api.PhaseFailed).Error.Code)
		assert.Zero(t, next.events("VmPoweredOffEvent"))
		next.assertRestored()
		assert.True(t, must(helmReleases.In(w.kube, changed.tenant).Get(t.Context(), "vm-instance-"+changed.vm.Name))(t).Spec.Upgrade.DisableWait, "an imported VM gives its worker back")
		assert.Positive(t, w.Flux.Stats().Queued, "the stand-in counts what stands in line")

		// Another shard's workers are its own.
		must(k8sclient.Namespaces.In(w.kube, "").Merge(t.Context(), neighbour.tenant, `{"metadata":{"labels":{"internal.cozystack.io/flux-shard":"shard1"}}}`))(t)
		assert.NotContains(t, fmt.Sprint(neighbour.start().Warnings), "workers")
	})

	t.Run("a worker that may not turn the wait off is refused at once", func(t *testing.T) {
		roles := k8sclient.Kind[clusterRole]{APIVersion: "rbac.authorization.k8s.io/v1", Name: "ClusterRole", Resource: "clusterroles"}.In(w.kube, "")
		role := must(roles.Get(t.Context(), "vmferry-"+lab.ControlNamespace))(t)
		at := slices.IndexFunc(role.Rules, func(r struct{ Resources []string }) bool { return slices.Contains(r.Resources, "helmreleases") })
		must(roles.Edit(t.Context(), role.Name, k8sclient.Edit{Op: "replace", Path: fmt.Sprintf("/rules/%d/verbs", at), Value: []string{"get", "list", "watch"}}))(t)
		s := w.subject(t, estate.VM{})
		assert.Contains(t, s.fails(api.CodePermissionDenied, s.auto()...).Error.Message, "may not patch HelmReleases")
		s.assertUntouched()
	})
}

type clusterRole struct {
	metav1.ObjectMeta `json:"metadata"`
	Rules             []struct{ Resources []string }
}
