package linux

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/vmferry/vmferry/internal/guest/volume"
)

// diskPrefix starts the names of the target's disks.
func (s *System) diskPrefix() string {
	if s.result.DiskBus == busVirtio {
		return "/dev/vd"
	}
	return "/dev/sd"
}

var mappedDisk = regexp.MustCompile(`^\s*\(hd(\d{1,3})\)\s+(\S+)`)

// fixDeviceMap keeps grub-install working. A whole disk has no UUID, so it gets its name on the target.
func (s *System) fixDeviceMap() error {
	prefix := s.diskPrefix()
	return s.edit(s.renameIn(func(r *renaming, line string) string {
		m := mappedDisk.FindStringSubmatch(line)
		if m == nil || !isHardwareName(m[2]) || strings.HasPrefix(m[2], prefix) {
			return line
		}
		name := prefix + volume.DriveLetters(number(m[1]))
		r.did("%s became %s", m[2], name)
		return replaceField(line, 1, name)
	}), "/boot/grub*/device.map")
}

var (
	installQuestion = regexp.MustCompile(`^Name: grub-(pc|efi)/install_devices\s*$`)
	devicePath      = regexp.MustCompile(`/dev/[^\s,]+`)
)

// fixInstallDevices keeps updates of GRUB's package working, which install it again where debconf, or SUSE's file, says.
func (s *System) fixInstallDevices() error {
	var wanted bool
	err := s.edit(s.renameIn(func(r *renaming, line string) string {
		if strings.HasPrefix(line, "Name: ") {
			wanted = installQuestion.MatchString(line)
		}
		if wanted && strings.HasPrefix(line, "Value: ") {
			return renameInstallDevices(r, line)
		}
		return line
	}), "/var/cache/debconf/config.dat")
	if err != nil {
		return err
	}
	return s.edit(s.renameIn(renameInstallDevices), "/etc/default/grub_installdevice")
}

func renameInstallDevices(r *renaming, line string) string {
	return devicePath.ReplaceAllStringFunc(line, func(name string) string {
		// A name of the target's kind means the same disk there, unless one before it is left out.
		if !isHardwareName(name) || strings.HasPrefix(name, r.diskPrefix()) && len(r.plan.LeftOut) == 0 {
			return name
		}
		disk, partition := r.devices.place(name)
		if len(r.devices.disks) == 1 && hardwareLink.MatchString(name) {
			disk = 0
		}
		// GRUB writes to the start of that disk, so only the one that boots may be taken on a guess.
		if disk == volume.NoDisk || disk >= r.devices.copied || disk != 0 && r.devices.movesWithOrder(name) {
			r.risk("%s has GRUB installed to %s, which the target will not have. Choose its disk anew before GRUB is next updated.", r.path, name)
			return name
		}
		renamed := r.diskPrefix() + volume.DriveLetters(disk)
		if partition > 0 {
			renamed += strconv.Itoa(partition)
		}
		if renamed != name {
			r.did("%s became %s", name, renamed)
		}
		return renamed
	})
}
