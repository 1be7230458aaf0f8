package doctor

import (
	"context"
	"math"
	"strings"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/ops/visibility"
)

func (d Doctor) checkTemporal(ctx context.Context, n *notes) {
	temporal, namespace, err := d.Temporal(ctx)
	if n.fault("temporal", Failure, err, "Check its address, TEMPORAL_TLS_* and TEMPORAL_API_KEY, or the chart's temporal values.") {
		return
	}
	defer temporal.Close()
	queues, err := visibility.Queues(ctx, temporal)
	if n.fault("temporal", Failure, err, "Create Temporal namespace "+namespace+" and allow this client to use it, or correct TEMPORAL_NAMESPACE.") {
		return
	}
	version, err := visibility.CheckServer(ctx, temporal)
	if n.fault("temporal", Failure, err, "Check that Temporal is healthy.") {
		return
	}
	n.add("temporal", OK, "Namespace %s answers, on %s.", namespace, strings.TrimSpace("Temporal "+version))

	workers, emptiest := math.MaxInt, ""
	for _, queue := range queues {
		if queue.Workers < workers {
			workers, emptiest = queue.Workers, queue.Name
		}
	}
	switch workers {
	case 0:
		n.add("pollers", Failure, "No worker polls task queue %s in Temporal namespace %s. Start `vmferry worker` or install the chart, with that namespace.", emptiest, namespace)
	case 1:
		n.add("pollers", Warning, "Only one worker polls, and while it is down no source is restored. Run two for production cutovers.")
	default:
		n.add("pollers", OK, "%d workers poll.", workers)
	}

	if unindexed, err := visibility.CountUnindexed(ctx, temporal); err != nil {
		n.add("search-attributes", Warning, "Imports cannot be counted by phase, so the alert for NeedsAttention cannot fire (%v). Register %s, %s, %s and %s as keywords, and restart the workers.",
			err, api.AttributePhase, api.AttributeSource, api.AttributeNamespace, api.AttributeWave)
	} else if unindexed > 0 {
		n.add("search-attributes", Warning, "%d open imports publish no phase, so no alert fires if they need attention. Their worker started without the search attributes: restart it, and watch those with `vmferry status`.", unindexed)
	} else {
		n.add("search-attributes", OK, "Imports can be counted by phase.")
	}
}
