package preflight

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/internal/rules/readiness"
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
	refusal := shard.Check()
	switch {
	case refusal == nil:
		return nil, nil
	case when == AtStart:
		return []string{"No source is stopped while this lasts. " + refusal.Message}, nil
	}
	freeOwnWorkers(ctx, imp, shard)
	if activity.GetInfo(ctx).Attempt < fluxTries {
		return nil, errors.New(refusal.Message) // without its code it is tried again
	}
	return nil, refusal
}

// freeOwnWorkers turns the wait off for imported apps that hold a worker, as one does once its tenant has halted it.
func freeOwnWorkers(ctx context.Context, imp *execution.Import, shard readiness.Shard) {
	for _, held := range shard.Held() {
		if !held.Ours || !held.Waits {
			continue
		}
		// It may be in a namespace of another installation, where this worker may not write.
		if err := imp.Cluster().StopWaiting(ctx, held); err != nil {
			activity.GetLogger(ctx).Warn("A release's wait was not turned off", "error", err)
		}
	}
}
