package vsphere

import (
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/api"
)

// leaseKey takes apart a key such as /vm-42/ParaVirtualSCSIController1:3.
var leaseKey = regexp.MustCompile(`/([A-Za-z]+)(\d{1,4}):(\d{1,4})$`)

// slot is where a disk is attached.
type slot struct {
	// kind is the controller's type, and number tells it from the others of that type.
	kind         string
	number, unit int
}

// ranked numbers the controllers of each kind from zero, in their order. Clients disagree on whether
// a key has the bus number or counts the controllers of one kind, and the order is the same in both.
func ranked[T any](bySlot map[slot]T) map[slot]T {
	numbers := map[string][]int{}
	for s := range bySlot {
		if !slices.Contains(numbers[s.kind], s.number) {
			numbers[s.kind] = append(numbers[s.kind], s.number)
			slices.Sort(numbers[s.kind])
		}
	}
	result := map[slot]T{}
	for s, item := range bySlot {
		s.number = slices.Index(numbers[s.kind], s.number)
		result[s] = item
	}
	return result
}

// matchDisks pairs each of a VM's disks, by device key, with its file in a lease.
// It never goes by the order of the list: two disks of one size would swap unnoticed.
func matchDisks(devices object.VirtualDeviceList, files []types.HttpNfcLeaseDeviceUrl) (map[int32]types.HttpNfcLeaseDeviceUrl, error) {
	disks, offered := map[slot]int32{}, map[slot]types.HttpNfcLeaseDeviceUrl{}
	for _, device := range devices.SelectByType((*types.VirtualDisk)(nil)) {
		disk := device.GetVirtualDevice()
		if controller, ok := devices.FindByKey(disk.ControllerKey).(types.BaseVirtualController); ok {
			disks[slot{reflect.TypeOf(controller).Elem().Name(), int(controller.GetVirtualController().BusNumber), int(value(disk.UnitNumber))}] = disk.Key
		}
	}
	var keys []string
	for _, file := range files {
		if !value(file.Disk) {
			continue
		}
		keys = append(keys, file.Key)
		if parts := leaseKey.FindStringSubmatch(file.Key); parts != nil {
			number, _ := strconv.Atoi(parts[2]) // the pattern allows only digits
			unit, _ := strconv.Atoi(parts[3])
			offered[slot{parts[1], number, unit}] = file
		}
	}
	matched := map[int32]types.HttpNfcLeaseDeviceUrl{}
	offered = ranked(offered)
	for s, key := range ranked(disks) {
		if file, found := offered[s]; found {
			matched[key] = file
		}
	}
	if len(matched) != len(disks) || len(keys) != len(disks) {
		// An RDM is never copied, and the lease may well leave it out too.
		if rest := slices.DeleteFunc(slices.Clone(devices), isRDM); len(rest) < len(devices) {
			return matchDisks(rest, files)
		}
		return nil, api.Errorf(api.CodeDisksMissing, "The export lists the disks %q, which are not the VM's %d disks. Use the forklift engine, or export the VM yourself and upload it.", keys, len(disks))
	}
	return matched, nil
}

func isRDM(device types.BaseVirtualDevice) bool {
	disk, isDisk := device.(*types.VirtualDisk)
	return isDisk && describeDisk(disk, "", nil).RDM
}
