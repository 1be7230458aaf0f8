package preflight

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/activities/execution"
)

// fluxTries is how often the last check looks for a free worker before it gives up. Its retries spread that over two minutes.
const fluxTries = 10

// checkFlux keeps a source from being stopped for a target that would have to queue for one of Flux's workers.
func checkFlux(ctx context.Context, imp *execution.Import, when Moment) (warnings []string, err error) {
	namespace := imp.Record.Target.Namespace
	if err := imp.Cluster().CheckReleaseRights(ctx, namespace); err != nil {
		return nil, err
	}
	// Reading all the releases of a shard is too much to do for each VM of a wave, when it can only give a warning.
	if alone := imp.Record.Holder != nil && imp.Record.Wave == ""; when == AtStart && !alone {
		return nil, nil
	}
	shard, err := imp.Cluster().ShardOf(ctx, namespace)
	if err != nil {
		return nil, err
	}
	switch refusal := shard.Check(); {
	case refusal == nil:
		return nil, nil
	case when == AtStart:
		return []string{"No source is stopped while this lasts. " + refusal.Message}, nil
	case activity.GetInfo(ctx).Attempt < fluxTries:
		return nil, errors.New(refusal.Message) // without its code it is tried again
	default:
		return nil, refusal
	}
}
