package schedule_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

// The figures of one public RVTools export of 805 VMs. Sizes are a VM's used space, in GiB.
const (
	medianSize, meanSize, p95Size, maxSize = 49, 155, 470, 7680
	severalDisksShare, offShare            = 0.63, 0.05
)

// site draws VMs. The export's figures say nothing of placement, apps or change tracking, so those are assumed.
type site struct {
	*rand.Rand
	hosts, datastores int
	warmShare         float64
}

// estate returns a full wave on 8 to 20 hosts and 6 to 16 datastores. Half of its VMs are in apps, which come
// first, as in a wave file. One app in three follows another. By seed, none, half or all of the running VMs are warm.
func estate(seed int) (groups []schedule.Group) {
	const vms = api.MaxWaveVMs
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	s := site{Rand: random, hosts: 8 + random.IntN(13), datastores: 6 + random.IntN(11), warmShare: float64(seed%3) / 2}
	drawn := 0
	for drawn < vms/2 {
		app := schedule.Group{Name: fmt.Sprint("app-", len(groups)), Tiers: make([][]schedule.VM, 2+s.IntN(2))}
		for tier := range app.Tiers {
			for range 1 + s.IntN(2) {
				app.Tiers[tier], drawn = append(app.Tiers[tier], s.vm(drawn)), drawn+1
			}
		}
		if len(groups) > 0 && s.IntN(3) == 0 {
			app.After = []string{groups[s.IntN(len(groups))].Name}
		}
		groups = append(groups, app)
	}
	for ; drawn < vms; drawn++ {
		groups = append(groups, schedule.Group{Tiers: [][]schedule.VM{{s.vm(drawn)}}})
	}
	return groups
}

// vm splits its size at random over up to eight disks. One further disk in four is on a datastore drawn afresh.
func (s site) vm(n int) schedule.VM {
	vm := schedule.VM{ID: fmt.Sprint("vm-", n), Host: s.place("host", s.hosts), Running: s.Float64() >= offShare}
	vm.Warm = s.Float64() < s.warmShare && vm.Running
	disks := 1
	for more := severalDisksShare; disks < 8 && s.Float64() < more; more = 0.4 {
		disks++
	}
	cuts := []float64{0, 1}
	for range disks - 1 {
		cuts = append(cuts, s.Float64())
	}
	slices.Sort(cuts)
	size, home := s.size()*gib, s.place("datastore", s.datastores)
	for i := range disks {
		disk := schedule.Disk{Datastore: home, Bytes: int64(size * (cuts[i+1] - cuts[i]))}
		if i > 0 && s.IntN(4) == 0 {
			disk.Datastore = s.place("datastore", s.datastores)
		}
		vm.Disks = append(vm.Disks, disk)
	}
	return vm
}

// place is uneven: the first of ten gets about three times the share of the last.
func (s site) place(kind string, count int) string {
	return fmt.Sprint(kind, "-", int(math.Pow(s.Float64(), 1.4)*float64(count)))
}

// size is log-normal up to the 95th percentile. Above it a log-normal is too light
// for the export's mean, so a power law runs on to the maximum, with the exponent that gives that mean.
func (s site) size() float64 {
	const z95, exponent = 1.645, 0.8
	if z := s.NormFloat64(); z < z95 {
		return medianSize * math.Pow(float64(p95Size)/medianSize, z/z95)
	}
	return p95Size * math.Pow(1-s.Float64()*(1-math.Pow(float64(p95Size)/maxSize, exponent)), -1/exponent)
}

// gathered returns a copy with every VM on one host, or every disk on one datastore.
func gathered(groups []schedule.Group, host, datastore string) (copies []schedule.Group) {
	for _, g := range groups {
		tiers := make([][]schedule.VM, len(g.Tiers))
		for i, tier := range g.Tiers {
			for _, vm := range tier {
				vm.Host, vm.Disks = cmp.Or(host, vm.Host), slices.Clone(vm.Disks)
				for d := range vm.Disks {
					vm.Disks[d].Datastore = cmp.Or(datastore, vm.Disks[d].Datastore)
				}
				tiers[i] = append(tiers[i], vm)
			}
		}
		copies = append(copies, schedule.Group{Name: g.Name, After: g.After, Tiers: tiers})
	}
	return copies
}

func members(groups ...schedule.Group) (vms []schedule.VM) {
	for _, g := range groups {
		vms = append(vms, slices.Concat(g.Tiers...)...)
	}
	return vms
}

func TestTheEstatesAreShapedLikeTheRealOne(t *testing.T) {
	var sizes []float64
	var total, several, off float64
	for seed := range estates {
		vms := members(estate(seed)...)
		assert.Len(t, vms, 500)
		for _, vm := range vms {
			var size float64
			for _, disk := range vm.Disks {
				size += float64(disk.Bytes) / gib
			}
			if sizes, total = append(sizes, size), total+size; len(vm.Disks) > 1 {
				several++
			}
			if !vm.Running {
				off++
			}
		}
	}
	slices.Sort(sizes)
	n := len(sizes)
	assert.InEpsilonSlice(t,
		[]float64{medianSize, meanSize, p95Size, maxSize, severalDisksShare, offShare},
		[]float64{sizes[n/2], total / float64(n), sizes[n*95/100], sizes[n-1], several / float64(n), off / float64(n)}, 0.1)
}
