package linux

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/guest"
	"github.com/vmferry/vmferry/internal/guest/volume"
)

func TestADataDiskIsNeverTakenForAnother(t *testing.T) {
	const (
		fstab   = "/etc/fstab"
		both    = "/dev/sdb1 /b ext4\n/dev/sdc1 /c ext4\n"
		swapped = "UUID=two /b ext4\nUUID=one /c ext4\n"
		unknown = "/dev/disk/by-id/wwn-0x6000c29fffffffffffffffffffffffff-part1"
	)
	slots := func(m *machine) {
		m.plan.Disks[0].PCISlot, m.plan.Disks[1].PCISlot, m.plan.Disks[2].PCISlot = 160, 224, 1184
	}
	mounts := func(m *machine) { m.lastMounted = map[string]string{"one": "/c", "two": "/b"} }
	// The second disk is left out, and the third is on its controller or on the next.
	oneLeftOut := func(apart int32) func(*machine) {
		return func(m *machine) {
			m.plan.Disks, m.plan.LeftOut = []guest.Disk{{}, {Controller: 2 * apart, Unit: 2}}, []guest.Disk{{Controller: apart, Unit: 1}}
			m.volumes = m.volumes[:4]
		}
	}
	for name, c := range map[string]struct {
		set                     func(*machine)
		file, from, to, refusal string
	}{
		"by PCI address":      {set: slots, from: both, to: swapped},
		"by last mount point": {set: mounts, from: both, to: swapped},
		"by type": {set: func(m *machine) { m.volumes[4].Type = volume.XFS }, from: "/dev/sda2 / ext4\n/dev/sdb1 /b xfs\n/dev/sdc1 /c ext4\n",
			to: "UUID=root / ext4\nUUID=two /b xfs\nUUID=one /c ext4\n"},
		"by what is left": {from: "/dev/sdb1 /b ext4\nUUID=one /c ext4\n", to: swapped},
		"on one controller too": {set: func(m *machine) { m.plan.Disks = []guest.Disk{{}, {Unit: 1}, {Unit: 2}} },
			from: "/dev/sdb1 /b ext4\nUUID=one /c ext4\n", to: swapped},
		"by nothing":         {from: both, refusal: "needs /dev/sdb1, which may be partition 1 of disk 2 or partition 1 of disk 3"},
		"with two drivers":   {set: func(m *machine) { slots(m); m.plan.Disks[2].Model = "other" }, from: both, refusal: "which may be"},
		"when it may fail":   {from: "/dev/sdb1 /b ext4 nofail\n", to: "UUID=one /b ext4 nofail\n"},
		"encrypted":          {set: func(m *machine) { m.volumes[3].Type, m.volumes[4].Type = volume.LUKS, volume.LUKS }, file: "/etc/crypttab", from: "b /dev/sdb1\n", refusal: "which may be"},
		"NVMe":               {set: func(m *machine) { slots(m); m.plan.Disks[1].Bus, m.plan.Disks[2].Bus = "nvme", "nvme" }, from: "/dev/nvme1n1p1 /b ext4\n/dev/nvme2n1p1 /c ext4\n", to: swapped},
		"by path":            {set: slots, from: "/dev/disk/by-path/pci-0000:04:00.0-scsi-0:0:0:0-part1 /b ext4\n", to: "UUID=two /b ext4\n"},
		"by WWN":             {from: "/dev/disk/by-id/scsi-36000c29a000000000000000000000002-part1 /b ext4\n", to: "UUID=two /b ext4\n"},
		"by an unknown one":  {from: unknown + " /b ext4\n", refusal: "needs " + unknown + " for /b"},
		"and where it was":   {set: mounts, from: unknown + " /b ext4\n", to: "UUID=two /b ext4\n"},
		"of a disk now gone": {from: unknown + " /b ext4 nofail\nUUID=one /c ext4\n"},
		"after a disk that is left out": {set: oneLeftOut(0), from: "/dev/sdb1 /scratch ext4\n/dev/sdc1 /c ext4\nUUID=gone /lun xfs defaults\ntmpfs /tmp tmpfs\n",
			to: "# vmferry: its disk was left out: /dev/sdb1 /scratch ext4\nUUID=one /c ext4\nUUID=gone /lun xfs defaults,nofail\ntmpfs /tmp tmpfs\n"},
		"with no UUID after it":  {set: func(m *machine) { oneLeftOut(0)(m); m.volumes[3].UUID = "" }, from: "/dev/sdc1 /c ext4 nofail\n", refusal: "A disk before it is left out"},
		"with no UUID before it": {set: func(m *machine) { oneLeftOut(0)(m); m.volumes[3].UUID, m.plan.LeftOut[0].Unit = "", 3 }, from: "/dev/sdb1 /c ext4\n"},
		"swap on that disk":      {set: oneLeftOut(0), file: "/etc/crypttab", from: "s /dev/sdb1 /dev/urandom swap\n", to: leftOutMark + "s /dev/sdb1 /dev/urandom swap\n"},
		"swap after it":          {set: oneLeftOut(0), file: "/etc/crypttab", from: "s /dev/sdc1 /dev/urandom swap\n", refusal: "may mean one that holds data"},
		"/var on that disk":      {set: oneLeftOut(0), from: "/dev/sdb1 /var ext4\n", refusal: "cannot boot without /var"},
		"/var by its UUID":       {set: oneLeftOut(0), from: "UUID=gone /var ext4\n", refusal: "cannot boot without /var"},
		"or is it that one":      {set: oneLeftOut(1), from: "/dev/sda2 / ext4\n/dev/sdb1 /scratch ext4\n", refusal: "may be on a disk that is left out"},
		"as the only root":       {file: "/boot/grub/grub.cfg", from: "set root='hd0,1'\nlinux /k root=" + unknown + "\n", refusal: "has root=" + unknown},
	} {
		t.Run(name, func(t *testing.T) {
			m, file := newMachine(), cmp.Or(c.file, fstab)
			m.plan.Disks = []guest.Disk{
				{Bus: "scsi", UUID: "6000C29a-0000-0000-0000-000000000000"},
				{Bus: "scsi", UUID: "6000C29a-0000-0000-0000-000000000001", Controller: 1},
				{Bus: "scsi", UUID: "6000C29a-0000-0000-0000-000000000002", Controller: 2},
			}
			m.volumes = append(m.volumes[:3],
				volume.Volume{Device: "one", Disk: 1, Partition: 1, Type: "ext4", UUID: "one"},
				volume.Volume{Device: "two", Disk: 2, Partition: 1, Type: "ext4", UUID: "two"})
			if c.set != nil {
				c.set(m)
			}
			m.files[file] = c.from
			if c.refusal == "" {
				m.adapted(t)
				assert.Equal(t, cmp.Or(c.to, c.from), m.files[file])
				return
			}
			_, err := m.fix()
			var refused *guest.RefusalError
			require.ErrorAs(t, err, &refused)
			assert.Contains(t, refused.Reason, c.refusal)
		})
	}
}
