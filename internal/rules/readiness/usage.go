package readiness

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// The resources of a ResourceQuota that the rules name more than once.
const (
	requestsStorage = "requests.storage"
	requestsCPU     = "requests.cpu"
	limitsCPU       = "limits.cpu"
	requestsMemory  = "requests.memory"
	limitsMemory    = "limits.memory"
	claimCount      = "count/persistentvolumeclaims"
	podCount        = "count/pods"
	serviceCount    = "count/services"
	secretCount     = "count/secrets"
	dataVolumeCount = "count/datavolumes.cdi.kubevirt.io"
	releaseCount    = "count/helmreleases.helm.toolkit.fluxcd.io"
	revisionCount   = "count/controllerrevisions.apps"
	// ofClass joins a storage class to a resource, for a quota on that class alone.
	ofClass = ".storageclass.storage.k8s.io/"
)

const mib = 1 << 20

// Usage is what some objects count against quotas, by the resource's name in a ResourceQuota.
// CPU is in thousandths, and storage and memory are in bytes.
type Usage map[string]int64

// Of returns the amount of a resource, by any of the names that a quota may have for it.
func (u Usage) Of(resource string) int64 { return u[fullName(resource)] }

func fullName(resource string) string {
	switch {
	case resource == "cpu", resource == "memory", resource == "ephemeral-storage", strings.HasPrefix(resource, "hugepages-"):
		return "requests." + resource
	case resource == "pods", resource == "services", resource == "secrets", resource == "persistentvolumeclaims":
		return "count/" + resource
	}
	return resource
}

// InThousandths reports whether a resource's amounts are in thousandths of a unit.
func InThousandths(resource string) bool {
	return fullName(resource) == requestsCPU || resource == limitsCPU
}

func (u Usage) add(more Usage) {
	for resource, amount := range more {
		u[resource] += amount
	}
}

// claims is the usage of so many claims, which ask for so many bytes in all.
func claims(class string, count, bytes int64) Usage {
	return Usage{claimCount: count, requestsStorage: bytes, class + ofClass + "persistentvolumeclaims": count, class + ofClass + requestsStorage: bytes}
}

// claimBytes is the size of a disk's claim. Every engine rounds up to a whole MiB.
func claimBytes(disk int64) int64 { return (disk + mib - 1) / mib * mib }

// show words an amount of a resource.
func show(resource string, amount int64) string {
	switch {
	case InThousandths(resource):
		return strconv.FormatFloat(float64(amount)/1000, 'f', -1, 64)
	case strings.HasSuffix(resource, "storage"), strings.HasSuffix(resource, "memory"), strings.Contains(resource, "hugepages-"):
		return size(amount)
	}
	return humanize.Comma(amount)
}

// size rounds up to a whole MiB or a tenth of a GiB, so that raising a quota by
// the amount shown is enough.
func size(bytes int64) string {
	if whole := (bytes + mib - 1) / mib; whole < 1024 {
		return fmt.Sprintf("%d MiB", whole)
	}
	tenths := (bytes*10 + 1<<30 - 1) >> 30
	return strings.TrimSuffix(fmt.Sprintf("%d.%d", tenths/10, tenths%10), ".0") + " GiB"
}
