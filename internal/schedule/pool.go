package schedule

import (
	"cmp"
	"math"
	"slices"
	"time"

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

// pool counts what is in use, through one round of decisions.
type pool struct {
	limits Limits
	places map[Resource]int
	stocks []stock
}

type stock struct {
	Resource
	limit, used int64
	loans       []loan
	// wanted keeps the resource for a request that came earlier and found too little of it.
	// gap is how long that request is expected to wait. Shorter work may use the resource meanwhile.
	wanted bool
	gap    time.Duration
}

// loan is an amount in use, and how long it is expected to stay so.
type loan struct {
	amount int64
	left   time.Duration
}

// lacks lets an amount above the limit have the resource when nothing else uses it: it runs alone, instead of never.
func (s *stock) lacks(amount, used int64) bool { return used > 0 && amount > s.limit-used }

// freeIn is how long it is expected to take until there is room for an amount.
func (s *stock) freeIn(amount int64) (wait time.Duration) {
	slices.SortFunc(s.loans, func(a, b loan) int { return cmp.Compare(a.left, b.left) })
	for i, used := 0, s.used; s.lacks(amount, used); i++ {
		wait, used = s.loans[i].left, used-s.loans[i].amount
	}
	return wait
}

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

func (p *pool) empty() {
	for i := range p.stocks {
		s := &p.stocks[i]
		s.used, s.loans, s.wanted = 0, s.loans[:0], false
	}
}

func (p *pool) take(demands []demand, length time.Duration) {
	for _, d := range demands {
		s := &p.stocks[d.at]
		s.used, s.loans = s.used+d.amount, append(s.loans, loan{d.amount, length})
	}
}

// try takes all of the demands or none, for work of this length, and returns a resource that was lacking.
// Where no work has a length, nothing passes a request that waits.
func (p *pool) try(demands []demand, length time.Duration) (lacking Resource, ok bool) {
	fits := !slices.ContainsFunc(demands, func(d demand) bool { s := &p.stocks[d.at]; return s.lacks(d.amount, s.used) })
	// One that waits behind another keeps nothing, or a single busy host would close every datastore.
	for _, d := range demands {
		if s := &p.stocks[d.at]; s.wanted && (!fits || length >= s.gap) {
			return s.Resource, false
		}
	}
	if !fits {
		return p.reserve(demands), false
	}
	p.take(demands, length)
	return Resource{}, true
}

// reserve keeps for a request the resources that it lacks, and returns the first.
func (p *pool) reserve(demands []demand) (lacking Resource) {
	var gap time.Duration
	for _, d := range demands {
		gap = max(gap, p.stocks[d.at].freeIn(d.amount))
	}
	for _, d := range demands {
		if s := &p.stocks[d.at]; s.lacks(d.amount, s.used) {
			s.wanted, s.gap, lacking = true, gap, cmp.Or(lacking, s.Resource)
		}
	}
	return lacking
}
