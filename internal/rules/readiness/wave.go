package readiness

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// Share is what an import takes of an allowance: for good, and beyond that while it works.
type Share struct{ Kept, Scratch int64 }

// ShareOf returns a demand's share of an allowance, which is zero where that does not cover it.
func ShareOf(a Allowance, demand Demand) Share {
	disks := machine.VM{Disks: demand.Disks}.Bytes()
	switch strings.TrimPrefix(a.Resource, demand.Class+".storageclass.storage.k8s.io/") {
	case "requests.storage":
		return Share{disks, TransitBytes(disks) - disks}
	case "persistentvolumeclaims", "count/persistentvolumeclaims":
		return Share{int64(len(demand.Disks)), int64(len(demand.Disks))}
	case "memory", "requests.memory", "limits.memory":
		return Share{Kept: demand.MemoryMiB << 20}
	}
	return Share{}
}

// CheckWaveQuota takes the share of each app or lone VM in one namespace. It returns the room for scratch
// that is left beside all that they keep, or refuses if that is too little for them to go even one at a time.
func CheckWaveQuota(namespace string, a Allowance, groups []Share) (room int64, refusal *api.Error) {
	var total Share
	for _, share := range groups {
		total = Share{total.Kept + share.Kept, max(total.Scratch, share.Scratch)}
	}
	need, show := total.Kept+total.Scratch, size
	if need == 0 || need <= a.Left {
		return a.Left - total.Kept, nil
	}
	if strings.HasSuffix(a.Resource, "persistentvolumeclaims") {
		show = humanize.Comma
	}
	why := ""
	if total.Scratch > 0 {
		why = fmt.Sprintf(" (%s for good, and %s more during its largest copy)", show(total.Kept), show(total.Scratch))
	}
	return 0, api.Errorf(api.CodeQuotaExceeded, "The wave needs %s of %s in %s%s, and quota %s leaves %s. Raise it by at least %s, or take VMs out of the wave.",
		show(need), a.Resource, namespace, why, a.Quota, show(max(a.Left, 0)), show(need-a.Left))
}
