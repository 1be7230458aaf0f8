package linux

import (
	"cmp"
	"slices"

	"github.com/vmferry/vmferry/internal/guest"
	"github.com/vmferry/vmferry/internal/guest/volume"
)

// maxControllers bounds those whose every order is tried. Any further ones are taken to come last.
const maxControllers = 7

// controller has the disks of one of the source's, in the order in which Linux finds them.
type controller struct {
	model, pci string
	disks      []int
}

// findOrders works out in which order the source gave its disks the names sda, sdb and so on. Linux finds controllers in no fixed order,
// so all are tried, and each kind of evidence keeps those that agree with it best. The likeliest of the rest comes first.
func (d *devices) findOrders() {
	controllers := d.controllers()
	orders := permutations(controllers)
	for _, agreement := range []func([]controller) int{d.entriesThatFit, d.entriesLastMounted, pairsInPCIOrder} {
		if len(orders) == 1 {
			break
		}
		best := 0
		for _, order := range orders {
			best = max(best, agreement(order))
		}
		orders = slices.DeleteFunc(orders, func(order []controller) bool { return agreement(order) < best })
	}
	for _, order := range orders {
		d.orders = append(d.orders, disksOf(order))
	}
}

// controllers returns them as Linux usually finds them: those on the first disk's bus first, then by PCI address or else by number.
func (d *devices) controllers() (all []controller) {
	firstOnBus := func(bus string) int {
		return slices.IndexFunc(d.disks, func(disk guest.Disk) bool { return disk.Bus == bus })
	}
	disks := d.disksWhere(func(disk guest.Disk) bool { return disk.Bus != "nvme" })
	slices.SortStableFunc(disks, func(i, j int) int {
		a, b := d.disks[i], d.disks[j]
		return cmp.Or(cmp.Compare(firstOnBus(a.Bus), firstOnBus(b.Bus)), cmp.Compare(guest.PCIAddress(a.PCISlot), guest.PCIAddress(b.PCISlot)),
			cmp.Compare(a.Controller, b.Controller), cmp.Compare(a.Unit, b.Unit))
	})
	var last guest.Disk
	for _, i := range disks {
		disk := d.disks[i]
		// To Linux, vSphere's two IDE controllers are the channels of one.
		if all == nil || disk.Bus != last.Bus || disk.Controller != last.Controller && disk.Bus != "ide" {
			all = append(all, controller{model: disk.Model, pci: guest.PCIAddress(disk.PCISlot)})
		}
		all[len(all)-1].disks, last = append(all[len(all)-1].disks, i), disk
	}
	return all
}

// permutations begins with the order that it is given.
func permutations(controllers []controller) (all [][]controller) {
	if len(controllers) < 2 {
		return [][]controller{controllers}
	}
	free := min(len(controllers), maxControllers)
	for i, first := range controllers[:free] {
		for _, rest := range permutations(slices.Concat(controllers[:i], controllers[i+1:free])) {
			all = append(all, slices.Concat([]controller{first}, rest, controllers[free:]))
		}
	}
	return all
}

func disksOf(order []controller) (disks []int) {
	for _, c := range order {
		disks = append(disks, c.disks...)
	}
	return disks
}

// lettered returns the disk and the partition that a name such as /dev/sdb1 means if the disks are in an order.
func lettered(name string, order []int) (disk, partition int) {
	m := letteredName.FindStringSubmatch(name)
	if m == nil {
		return volume.NoDisk, 0
	}
	for rank, disk := range order {
		if volume.DriveLetters(rank) == m[2] {
			return disk, number(m[3])
		}
	}
	return volume.NoDisk, number(m[3])
}

// movesWithOrder reports whether a name means another disk in another of the orders that are left.
func (d *devices) movesWithOrder(name string) bool {
	likeliest, _ := lettered(name, d.orders[0])
	return slices.ContainsFunc(d.orders, func(order []int) bool {
		disk, _ := lettered(name, order)
		return disk != likeliest
	})
}

// countEntries counts those of fstab that, with the controllers in an order, lead to a volume which agrees with them.
func (d *devices) countEntries(order []controller, agrees func(fstabEntry, volume.Volume) bool) (count int) {
	disks := disksOf(order)
	for _, entry := range d.fstab {
		if v, ok := d.at(lettered(entry.device, disks)); ok && agrees(entry, v) {
			count++
		}
	}
	return count
}

// entriesThatFit goes only by what the source needed to boot. Any other entry may be left over from a disk that is gone.
func (d *devices) entriesThatFit(order []controller) int {
	// A disk that was left out may have held anything. Not counting it would favour the orders in which no entry means it.
	unknown := 0
	for _, entry := range d.fstab {
		_, certain := d.known[entry.device]
		if disk, _ := lettered(entry.device, disksOf(order)); disk >= d.copied && !certain && entry.required() {
			unknown++
		}
	}
	return unknown + d.countEntries(order, func(e fstabEntry, v volume.Volume) bool {
		if known, ok := d.known[e.device]; ok {
			return v == known
		}
		return e.required() && d.fits(e.device, v) && !d.isTaken(v, e.device)
	})
}

func (d *devices) entriesLastMounted(order []controller) int {
	return d.countEntries(order, func(e fstabEntry, v volume.Volume) bool { return d.wasMountedAs(v, e.device) })
}

// pairsInPCIOrder compares only controllers of one model: a driver takes its devices by address, but drivers start side by side.
func pairsInPCIOrder(order []controller) (count int) {
	for i, a := range order {
		for _, b := range order[i+1:] {
			if a.model == b.model && a.pci != "" && a.pci < b.pci {
				count++
			}
		}
	}
	return count
}

// nvmeNumber is the N of /dev/nvmeN for a disk. The controllers get their numbers in the order of their PCI addresses.
func (d *devices) nvmeNumber(disk guest.Disk) int {
	var numbers []int32
	rank, pci := 0, guest.PCIAddress(disk.PCISlot)
	for _, other := range d.disks {
		if other.Bus != "nvme" || slices.Contains(numbers, other.Controller) {
			continue
		}
		numbers = append(numbers, other.Controller)
		if cmp.Or(cmp.Compare(guest.PCIAddress(other.PCISlot), pci), cmp.Compare(other.Controller, disk.Controller)) < 0 {
			rank++
		}
	}
	slices.Sort(numbers)
	return int(numbers[rank])
}
