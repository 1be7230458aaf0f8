package readiness

import (
	"fmt"

	"github.com/vmferry/vmferry/api"
)

// Share is what an import takes of an allowance: for as long as its wave runs, and beyond that while it works.
type Share struct{ Kept, Scratch int64 }

// TenantShare is a demand's share of a quota of its tenant, which is charged once and for good.
func TenantShare(resource string, demand Demand) Share {
	return Share{Kept: demand.Beyond(Placed{}).Of(resource)}
}

// StagingShare is a demand's share of a quota of the staging namespace. The volumes of a warm copy
// stay while it waits for its cutover, and all of a wave's warm copies may wait at once.
func StagingShare(resource string, demand Demand, filling Filling, warm bool) Share {
	var kept int64
	if warm {
		kept = filling.Volumes(demand).Of(resource)
	}
	return Share{Kept: kept, Scratch: filling.Usage(demand).Of(resource) - kept}
}

// CheckWaveQuota takes the share of each app or lone VM in one namespace. It returns the room for scratch
// that is left beside all that they keep, or refuses if that is too little for them to go even one at a time.
func CheckWaveQuota(namespace string, a Allowance, groups []Share) (room int64, refusal *api.Error) {
	var total Share
	for _, share := range groups {
		total = Share{total.Kept + share.Kept, max(total.Scratch, share.Scratch)}
	}
	need, why := total.Kept+total.Scratch, ""
	switch {
	case need == 0 || need <= a.free():
		return a.free() - total.Kept, nil
	case total.Kept == 0:
		why = " (during its largest copy)"
	case total.Scratch > 0:
		why = fmt.Sprintf(" (%s for its warm copies, and %s more during its largest copy)", show(a.Resource, total.Kept), show(a.Resource, total.Scratch))
	}
	return 0, api.Errorf(api.CodeQuotaExceeded, "The wave needs %s of %s in %s%s, and %s, or take VMs out of the wave.",
		show(a.Resource, need), a.Resource, namespace, why, a.shortfall(need))
}
