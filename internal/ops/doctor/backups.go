package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/k8sclient"
)

// backupLabel is how a VMDisk's backup and its usage find its claim. The value is the claim's own name
// (Cozystack's packages/system/backupstrategy-controller/templates/strategy-velero-vmdisk-default.yaml).
const backupLabel = "app.kubernetes.io/instance"

// checkBackups finds the claims that an earlier release handed off without backupLabel.
func (c *cluster) checkBackups(ctx context.Context, n *notes) {
	claims, err := k8sclient.Claims.In(c.kube, "").List(ctx, k8sclient.OwnerLabel)
	if n.fault("backups", Warning, err, "") {
		return
	}
	unlabelled := map[string][]string{}
	for _, claim := range claims {
		handedOff := claim.Namespace != c.Staging && strings.HasPrefix(claim.Name, "vm-disk-") && claim.DeletionTimestamp == nil
		if handedOff && claim.Labels[backupLabel] != claim.Name {
			unlabelled[claim.Namespace] = append(unlabelled[claim.Namespace], claim.Name)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(unlabelled)) {
		names := unlabelled[namespace]
		n.add("backups", Warning, "VMDisk backups in %s would be empty for %s without the label that they select, and so may be those already taken. Back up again after you run: "+
			"for claim in %s; do kubectl -n %s label --overwrite pvc $claim %s=$claim; done",
			namespace, text.Count(len(names), "imported disk"), strings.Join(names, " "), namespace, backupLabel)
	}
	if len(unlabelled) == 0 {
		n.add("backups", OK, "Every imported disk has the label that VMDisk backups select.")
	}
}
