package readiness

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// Allowance is what is left of one resource in one ResourceQuota.
type Allowance struct {
	Quota, Resource string
	Left            int64
}

// Demand is what an import takes from a namespace.
type Demand struct {
	Class string
	Disks []machine.Disk
	// Copied is true when the disks' claims exist. The handoff still makes a second claim for each.
	Copied bool
	// MemoryMiB is zero when the target is not started.
	MemoryMiB int64
}

// scratchPercent is the size of CDI's scratch volume, against its disk's.
const scratchPercent = 106

// TransitBytes is the storage that disks of this size take while they are copied.
func TransitBytes(disks int64) int64 { return disks + (disks*scratchPercent+99)/100 }

// CheckQuota refuses an import that would run out of quota after the shutdown.
func CheckQuota(allowances []Allowance, demand Demand) Findings {
	disks := machine.VM{Disks: demand.Disks}.Bytes()
	storage := TransitBytes(disks)
	claims := int64(2 * len(demand.Disks))
	why := fmt.Sprintf("%s of disks, and scratch space of %d%% of that during the copy", size(disks), scratchPercent)
	if demand.Copied {
		storage, claims, why = disks, claims/2, "a second claim for each disk during the handoff"
	}
	var f Findings
	for _, a := range allowances {
		switch strings.TrimPrefix(a.Resource, demand.Class+".storageclass.storage.k8s.io/") {
		case "requests.storage":
			if f.need(a, storage, size, why) && !demand.Copied && a.Left < storage+disks {
				f.Warnings = append(f.Warnings, fmt.Sprintf(
					"Quota %s leaves %s. Where CDI fills disks through a second claim, the copy needs %s.", a.Quota, size(a.Left), size(storage+disks)))
			}
		case "persistentvolumeclaims", "count/persistentvolumeclaims":
			f.need(a, claims, humanize.Comma, "two claims at once for each disk")
		case "memory", "requests.memory", "limits.memory":
			f.need(a, demand.MemoryMiB<<20, size, "the target's memory")
		}
	}
	return f
}

func (f *Findings) need(a Allowance, amount int64, show func(int64) string, why string) (fits bool) {
	if amount == 0 || amount <= a.Left {
		return amount > 0
	}
	f.block(api.CodeQuotaExceeded, "The import needs %s of %s (%s), and quota %s leaves %s. Raise it by at least %s.",
		show(amount), a.Resource, why, a.Quota, show(max(a.Left, 0)), show(amount-a.Left))
	return false
}

// size rounds up to a whole MiB or a tenth of a GiB, so that raising a quota by
// the amount shown is enough.
func size(bytes int64) string {
	if mib := (bytes + 1<<20 - 1) >> 20; mib < 1024 {
		return fmt.Sprintf("%d MiB", mib)
	}
	tenths := (bytes*10 + 1<<30 - 1) >> 30
	return strings.TrimSuffix(fmt.Sprintf("%d.%d", tenths/10, tenths%10), ".0") + " GiB"
}
