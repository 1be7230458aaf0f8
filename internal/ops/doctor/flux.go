package doctor

import (
	"context"

	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/rules/readiness"
)

// checkFlux looks for a free worker in each shard, and for what would take the workers away.
func (c *cluster) checkFlux(ctx context.Context, n *notes) {
	platform := cozystack.Cluster{Kube: c.kube}
	shards, err := platform.Shards(ctx)
	if n.fault("flux", Failure, err, "") {
		return
	}
	healthy := true
	for _, shard := range shards {
		held := shard.Held()
		if refusal := shard.Check(); refusal != nil {
			healthy = false
			n.add("flux", Failure, "%s", refusal.Message)
		} else if len(held) > shard.Workers/2 {
			healthy = false
			n.add("flux", Warning, "%d of the %d workers of Flux's shard %s wait for releases that are not ready: %s. With none free, no cutover begins. %s",
				len(held), shard.Workers, shard.Name, readiness.NameReleases(held), readiness.FreeWorkerFix(held))
		}
	}
	if healthy {
		n.add("flux", OK, "Every shard has workers free.")
	}
	switch waits, err := platform.WaitsForVMs(ctx); {
	case n.fault("flux-wait", Warning, err, ""):
	case waits:
		n.add("flux-wait", Warning, "A VMInstance that a tenant halts or changes can hold one of Flux's workers, and delay its own rollback by ten minutes. "+
			"On Cozystack 1.6 or later, run %s.", readiness.StopWaitingForVMs)
	default:
		n.add("flux-wait", OK, "Cozystack is set not to have Flux wait for VMInstances.")
	}
}
