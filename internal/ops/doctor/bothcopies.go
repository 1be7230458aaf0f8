package doctor

import (
	"context"
	"strings"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/ops/bothcopies"
	"github.com/vmferry/vmferry/internal/view/text"
)

// checkBothCopies looks at the imported VMs of the source that the notes are about.
func (c *cluster) checkBothCopies(ctx context.Context, n *notes, pool *vsphere.Pool) {
	const check = "both-copies"
	records, err := c.records()
	if n.fault(check, Warning, err, "") {
		return
	}
	var candidates []bothcopies.Candidate
	for _, rec := range records {
		if candidate := bothcopies.CandidateOf(rec); candidate.Source == n.source.Name {
			candidates = append(candidates, candidate)
		}
	}
	pairs, err := bothcopies.Find(ctx, &execution.Worker{Kube: c.kube, Namespace: c.Namespace, VCenters: pool}, candidates)
	for _, pair := range pairs {
		rec := pair.Record
		advice := "Shut the source down; or halt the target, and keep the source with `vmferry rollback " + text.Shell(rec.ID) + "`."
		if rec.Active == api.SideSource {
			advice = "Import " + text.Shell(rec.ID) + " was rolled back, so halt the target."
		}
		n.add(check, Failure, "BOTH COPIES RUN of %s: %s in vCenter, and %s. %s", rec.VM.Name, rec.VM.ID, strings.Join(pair.Targets, " and "), advice)
	}
	if !n.fault(check, Warning, err, "Check vCenter and the cluster, and run this again.") && pairs == nil {
		n.add(check, OK, "None of %s runs on both sides.", text.Count(len(candidates), "imported VM"))
	}
}
