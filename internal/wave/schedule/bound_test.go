package schedule_test

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

// The bound restates the times and limits of docs/waves.md and calls nothing
// in the scheduler, so that one mistake cannot be made on both sides of the ratio.

// bounds are lengths that no order of a wave can beat, with the default limits and rates.
type bounds map[schedule.Kind]time.Duration

// chain is the bound that precopies and cutovers set by following each other.
const chain schedule.Kind = "chain"

var defaultLimits = map[schedule.Kind]int{
	schedule.Host: api.DefaultMaxDisksPerHost, schedule.Datastore: api.DefaultMaxDisksPerDatastore, schedule.Concurrency: api.DefaultMaxConcurrent,
}

func (b bounds) longest() time.Duration { return slices.Max(slices.Collect(maps.Values(b))) }

// holds has, for each slot that one admission takes of a resource, how long it keeps it.
type holds map[schedule.Resource][]time.Duration

func (h holds) add(vm schedule.VM, reading, working time.Duration) holds {
	host, wave := schedule.Resource{Kind: schedule.Host, Name: vm.Host}, schedule.Resource{Kind: schedule.Concurrency}
	h[wave] = append(h[wave], working)
	for _, disk := range vm.Disks {
		datastore := schedule.Resource{Kind: schedule.Datastore, Name: disk.Datastore}
		h[host], h[datastore] = append(h[host], reading), append(h[datastore], reading)
	}
	return h
}

// charge counts no more slots than the limit, since an admission that is larger runs alone.
func (h holds) charge(busy map[schedule.Resource]time.Duration) {
	for resource, times := range h {
		limit := defaultLimits[resource.Kind]
		slices.Sort(times)
		for _, held := range times[max(0, len(times)-limit):] {
			busy[resource] += held / time.Duration(limit)
		}
	}
}

// lowerBounds needs each group to come after those that it follows.
func lowerBounds(groups []schedule.Group) bounds {
	b, busy, ends, copyTime := bounds{}, map[schedule.Resource]time.Duration{}, map[string]time.Duration{}, copyTimes(groups)
	for _, g := range groups {
		var ready, longest time.Duration
		for _, first := range g.After {
			ready = max(ready, ends[first])
		}
		vms, tiers := members(g), time.Duration(len(g.Tiers))*time.Minute
		finals := make([]time.Duration, len(vms))
		for i, vm := range vms {
			if finals[i] = copyTime(vm); vm.Warm {
				precopy := time.Minute + finals[i]
				holds{}.add(vm, precopy, precopy).charge(busy)
				ready, finals[i] = max(ready, precopy), (finals[i] / 20).Round(time.Second)
			}
			longest = max(longest, finals[i])
		}
		// Prepare, stop each tier, copy, hand off, start each tier.
		length, cutover := time.Minute+tiers+longest+time.Minute+tiers, holds{}
		for i, vm := range vms {
			cutover.add(vm, time.Minute+tiers+finals[i], length)
		}
		cutover.charge(busy)
		ends[g.Name] = ready + length
		b[chain] = max(b[chain], ready+length)
	}
	for resource, length := range busy {
		b[resource.Kind] = max(b[resource.Kind], length)
	}
	return b
}

// copyTimes gives a VM's largest disk its own rate, or its share of the host's if that is less.
func copyTimes(groups []schedule.Group) func(schedule.VM) time.Duration {
	disks, bytes := map[string]int{}, map[string]int64{}
	for _, vm := range members(groups...) {
		for _, disk := range vm.Disks {
			disks[vm.Host]++
			bytes[vm.Host] += disk.Bytes
		}
	}
	return func(vm schedule.VM) time.Duration {
		largest := slices.MaxFunc(vm.Disks, func(a, b schedule.Disk) int { return cmp.Compare(a.Bytes, b.Bytes) }).Bytes
		sharers := max(min(disks[vm.Host], api.DefaultMaxDisksPerHost), len(vm.Disks))
		seconds := max(float64(largest)/schedule.DefaultDiskRate, float64(min(largest*int64(sharers), bytes[vm.Host]))/schedule.DefaultHostRate)
		return time.Duration(seconds * float64(time.Second)).Round(time.Second)
	}
}
