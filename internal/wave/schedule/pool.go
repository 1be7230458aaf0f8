package schedule

import (
	"cmp"
	"math"
	"slices"

	"github.com/vmferry/vmferry/api"
)

// Kind is a kind of limit.
type Kind string

// The kinds of limit.
const (
	Host        Kind = "host"
	Datastore   Kind = "datastore"
	Concurrency Kind = "maxConcurrent"
	Quota       Kind = "quota"
)

// Resource is something that has a limit.
type Resource struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name,omitempty"`
}

// Use is an amount of a resource.
type Use struct {
	Resource
	Amount int64 `json:"amount"`
}

// Slots is what a copy of the VM takes: one slot for each disk, on its host and on its datastore.
func (vm VM) Slots() []Use {
	uses := []Use{{Resource{Host, vm.Host}, int64(len(vm.Disks))}}
	for _, disk := range vm.Disks {
		resource := Resource{Datastore, disk.Datastore}
		if at := slices.IndexFunc(uses, func(u Use) bool { return u.Resource == resource }); at >= 0 {
			uses[at].Amount++
		} else {
			uses = append(uses, Use{resource, 1})
		}
	}
	return uses
}

func (l Limits) withDefaults() Limits {
	l.Concurrent = cmp.Or(l.Concurrent, api.DefaultMaxConcurrent)
	l.PerHost, l.PerDatastore = cmp.Or(l.PerHost, api.DefaultMaxDisksPerHost), cmp.Or(l.PerDatastore, api.DefaultMaxDisksPerDatastore)
	return l
}

func (l Limits) of(resource Resource) int64 {
	switch resource.Kind {
	case Host:
		return int64(l.PerHost)
	case Datastore:
		return int64(l.PerDatastore)
	case Concurrency:
		return int64(l.Concurrent)
	}
	if at := slices.IndexFunc(l.Quotas, func(u Use) bool { return u.Resource == resource }); at >= 0 {
		return max(l.Quotas[at].Amount, 1)
	}
	return math.MaxInt64
}

// demand is a Use whose resource is a place in a pool.
type demand struct {
	at     int
	amount int64
}

func sum(total, more []demand) []demand {
	for _, d := range more {
		if at := slices.IndexFunc(total, func(t demand) bool { return t.at == d.at }); at >= 0 {
			total[at].amount += d.amount
		} else {
			total = append(total, d)
		}
	}
	return total
}

// pool numbers the resources and knows their limits. A ledger also counts in it what is in use; a wave has a timetable for that.
type pool struct {
	limits Limits
	places map[Resource]int
	stocks []stock
}

type stock struct {
	Resource
	limit, used int64
	// wanted keeps the resource for a request that came earlier and found too little of it.
	wanted bool
}

// lacks lets an amount above the limit have the resource when nothing else uses it: it runs alone, instead of never.
func (s *stock) lacks(amount, used int64) bool { return used > 0 && amount > s.limit-used }

func newPool(limits Limits) pool { return pool{limits: limits, places: map[Resource]int{}} }

func (p *pool) demands(uses []Use) (demands []demand) {
	for _, use := range uses {
		at, known := p.places[use.Resource]
		if !known {
			at, p.places[use.Resource] = len(p.stocks), len(p.stocks)
			p.stocks = append(p.stocks, stock{Resource: use.Resource, limit: p.limits.of(use.Resource)})
		}
		if use.Amount > 0 {
			demands = sum(demands, []demand{{at, use.Amount}})
		}
	}
	return demands
}

func (p *pool) take(demands []demand) {
	for _, d := range demands {
		p.stocks[d.at].used += d.amount
	}
}

// try takes all of the demands or none. It keeps the resources that were lacking from later requests, and returns the first.
func (p *pool) try(demands []demand) (lacking Resource, ok bool) {
	// One that waits behind another keeps nothing, or a single busy host would close every datastore.
	for _, d := range demands {
		if s := &p.stocks[d.at]; s.wanted {
			return s.Resource, false
		}
	}
	ok = true
	for _, d := range demands {
		if s := &p.stocks[d.at]; s.lacks(d.amount, s.used) {
			s.wanted, lacking, ok = true, cmp.Or(lacking, s.Resource), false
		}
	}
	if ok {
		p.take(demands)
	}
	return lacking, ok
}
