package vsphere

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"
)

func TestAnExportsFilesAreMatchedByTheirSlots(t *testing.T) {
	scsi := func(key, bus int32) types.VirtualSCSIController {
		return types.VirtualSCSIController{VirtualController: types.VirtualController{VirtualDevice: types.VirtualDevice{Key: key}, BusNumber: bus}}
	}
	disk := func(key, controller, unit int32) *types.VirtualDisk {
		return &types.VirtualDisk{VirtualDevice: types.VirtualDevice{Key: key, ControllerKey: controller, UnitNumber: &unit}}
	}
	devices := object.VirtualDeviceList{
		&types.VirtualLsiLogicSASController{VirtualSCSIController: scsi(1000, 0)},
		&types.ParaVirtualSCSIController{VirtualSCSIController: scsi(1001, 1)}, &types.ParaVirtualSCSIController{VirtualSCSIController: scsi(1003, 3)},
		disk(2000, 1000, 0), disk(2016, 1001, 0), disk(2026, 1001, 10), disk(2048, 1003, 0),
	}
	list := func(keys ...string) []types.HttpNfcLeaseDeviceUrl {
		files := []types.HttpNfcLeaseDeviceUrl{{Key: "/vm-1/VirtualIDEController0:0", Disk: new(false)}, {Key: "/vm-1/nvram"}}
		for i, key := range keys {
			files = append(files, types.HttpNfcLeaseDeviceUrl{Key: "/vm-1/" + key, Disk: new(true), FileSize: int64(i)})
		}
		return files
	}
	const sas, pv = "VirtualLsiLogicSASController", "ParaVirtualSCSIController"
	for name, files := range map[string][]types.HttpNfcLeaseDeviceUrl{
		"numbered by bus":  list(pv+"3:0", pv+"1:10", sas+"0:0", pv+"1:0"),
		"numbered by kind": list(pv+"1:0", pv+"0:10", sas+"0:0", pv+"0:0"),
	} {
		matched, err := matchDisks(devices, files)
		require.NoError(t, err, name)
		assert.Equal(t, []int64{0, 1, 2, 3}, []int64{matched[2048].FileSize, matched[2026].FileSize, matched[2000].FileSize, matched[2016].FileSize}, name)
	}
	for _, files := range [][]types.HttpNfcLeaseDeviceUrl{
		list(pv+"3:0", pv+"1:10", sas+"0:0"), list(pv+"3:0", pv+"1:1", sas+"0:0", pv+"1:0"), list("disk-0", "disk-1", "disk-2", "disk-3"),
	} {
		_, err := matchDisks(devices, files)
		require.ErrorContains(t, err, "not the VM's 4 disks")
	}

	devices.FindByKey(2016).GetVirtualDevice().Backing = &types.VirtualDiskRawDiskMappingVer1BackingInfo{}
	matched, err := matchDisks(devices, list(pv+"3:0", pv+"1:10", sas+"0:0"))
	require.NoError(t, err, "a lease may lack an RDM")
	require.Len(t, matched, 3)
	assert.Equal(t, []int64{0, 1, 2}, []int64{matched[2048].FileSize, matched[2026].FileSize, matched[2000].FileSize})
	_, err = matchDisks(devices, list(pv+"3:0", pv+"1:0", sas+"0:0"))
	require.ErrorContains(t, err, "not the VM's", "the RDM's file is not taken for another disk's")
}

func TestAHostIsLookedForByAddressThenNameUnlessItIsRouted(t *testing.T) {
	h := host{name: "ESX-1.example.com", port: "443", management: []string{"192.0.2.7"}}
	assert.Equal(t, []string{"192.0.2.7:443", "ESX-1.example.com:443"}, h.addresses(Routes{"other": "192.0.2.9"}))
	for route, want := range map[string]string{"192.0.2.9": "192.0.2.9:443", "2001:db8::9": "[2001:db8::9]:443", "relay:8443": "relay:8443"} {
		assert.Equal(t, []string{want}, h.addresses(Routes{"esx-1.example.com": route}))
	}
}
