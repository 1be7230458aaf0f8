package doctor

import (
	"context"

	"github.com/vmferry/vmferry/k8sclient"
)

func (c *cluster) checkStaging(ctx context.Context, n *notes) {
	found, err := k8sclient.Namespaces.In(c.kube, "").Get(ctx, c.Staging)
	switch {
	case n.fault("staging", Failure, err, ""):
	case found == nil:
		c.checkStagingCanBeMade(ctx, n)
	case found.DeletionTimestamp != nil:
		n.add("staging", Failure, "Namespace %s is being deleted, with any copy in it. Once it is gone, upgrade the chart, which makes it again.", c.Staging)
	default:
		n.add("staging", OK, "Copies are made in namespace %s.", c.Staging)
	}
}

func (c *cluster) checkStagingCanBeMade(ctx context.Context, n *notes) {
	worker, err := c.worker(ctx)
	if n.fault("staging", Failure, err, "") {
		return
	}
	allowed, err := c.allows(ctx, worker, &right{Verb: "create", Resource: "namespaces"})
	switch {
	case n.fault("staging", Failure, err, ""):
	case allowed:
		n.add("staging", OK, "There is no namespace %s yet, and the worker may make it.", c.Staging)
	default:
		n.add("staging", Failure, "There is no namespace %s, in which copies are made. Upgrade the chart, which makes it, or give the right one with --staging-namespace.", c.Staging)
	}
}
