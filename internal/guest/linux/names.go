package linux

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/internal/guest"
	"github.com/vmferry/vmferry/internal/guest/volume"
)

// renaming replaces the names of devices in one file, and remembers what it did.
type renaming struct {
	*System
	path string
	done []string
}

// renameIn makes a function for System.edit that passes each line but comments through change.
func (s *System) renameIn(change func(r *renaming, line string) string) func(path, content string) (string, string) {
	return func(path, content string) (string, string) {
		r := &renaming{System: s, path: path}
		var out strings.Builder
		for line := range strings.Lines(content) {
			if text := strings.TrimSpace(line); text != "" && text[0] != '#' {
				line = change(r, line)
			}
			out.WriteString(line)
		}
		return out.String(), strings.Join(r.done, ", and ")
	}
}

func (r *renaming) did(format string, args ...any) {
	if what := fmt.Sprintf(format, args...); !slices.Contains(r.done, what) {
		r.done = append(r.done, what)
	}
}

// rename returns the stable name of the volume that was found for a name, or the name as it is if there is none.
func (r *renaming) rename(name string, v volume.Volume, found, byPartition bool) string {
	stable := ""
	if found {
		stable = r.devices.stableName(v, byPartition)
	}
	switch {
	case stable == "" && strings.HasPrefix(name, "/dev/sd"):
		r.dependsOnDiskNames(r.path)
		return name
	case stable == "":
		r.risk("%s names %s, which the target will not have, and it could not be told which volume that is.", r.path, name)
		return name
	case r.devices.isGuess(name):
		r.risk("%s was taken to be %s. The source's disks are on several controllers, which Linux may have found in another order.", name, v)
	}
	r.did("%s became %s", name, stable)
	return stable
}

// refuse ends the work after this step. why names a file and what is wrong in it.
func (s *System) refuse(why string, args ...any) {
	if s.refusal == nil {
		s.refusal = guest.Refuse("%s. Name the volume by its UUID there, and import the guest again.", fmt.Sprintf(why, args...))
	}
}

// refuseGuess keeps a guest from running with one volume in the place of another.
func (r *renaming) refuseGuess(name string, meanings []volume.Volume) {
	if len(meanings) > 1 {
		r.refuse("%s needs %s, which may be %s or %s: nothing shows in which order Linux found the disks", r.path, name, meanings[0], meanings[1])
	}
}

// isLost is true of a name that the target has on no bus.
func isLost(name string) bool {
	return isHardwareName(name) && !strings.HasPrefix(name, "/dev/sd") && !strings.HasPrefix(name, "/dev/vd")
}

func (s *System) dependsOnDiskNames(path string) {
	if !slices.Contains(s.diskNamesIn, path) {
		s.diskNamesIn = append(s.diskNamesIn, path)
	}
}

var field = regexp.MustCompile(`\S+`)

// replaceField keeps a line's spacing. It counts from 0.
func replaceField(line string, n int, with string) string {
	places := field.FindAllStringIndex(line, n+1)
	if len(places) <= n {
		return strings.TrimRight(line, "\n") + " " + with + "\n"
	}
	return line[:places[n][0]] + with + line[places[n][1]:]
}

// goneOnTarget matches the CD and floppy drives and VMware's shared folders.
var goneOnTarget = regexp.MustCompile(`^(/dev/(sr\d+|scd\d+|cdrom\d*|dvd\d*|fd\d+)$|\.host:|vmhgfs)`)

func withNofail(entry fstabEntry, line string) string {
	return replaceField(line, 3, strings.TrimPrefix(strings.Join(entry.options, ",")+",nofail", ","))
}

func (s *System) fixFstab() error {
	return s.edit(s.renameIn(func(r *renaming, line string) string {
		entry, ok := parseFstabLine(line)
		if ok && goneOnTarget.MatchString(entry.device) && !entry.optional() && entry.fsType != "" {
			r.did("%s got nofail, as the target has no %s", entry.at, entry.device)
			return withNofail(entry, line)
		}
		if !ok {
			return line
		}
		if without, handled := r.withoutLeftOutDisk(entry, line); handled || !isHardwareName(entry.device) {
			return without
		}
		v, found := s.devices.find(entry.device)
		if !found && slices.Contains(entry.options, "noauto") { // Such as a USB stick.
			return line
		}
		if disk, _ := s.devices.place(entry.device); disk == volume.NoDisk && hardwareLink.MatchString(entry.device) && slices.Contains(entry.options, "_netdev") {
			return line // The guest attaches that disk itself, as by iSCSI.
		}
		name := r.rename(entry.device, v, found, false)
		if name == entry.device && entry.at != "/" && s.devices.followsLeftOut(name) {
			s.refuse("%s has %s for %s. A disk before it is left out, so on the target that name would mean another volume, and no other name was found", r.path, name, entry.at)
		}
		if entry.required() && entry.at != "/" { // The command line names the root.
			r.refuseGuess(entry.device, s.devices.meanings(entry.device))
			if isLost(name) {
				s.refuse("%s needs %s for %s. The target will not have that name, and no other was found that is sure to mean the same volume", r.path, name, entry.at)
			}
		}
		return replaceField(line, 0, name)
	}), "/etc/fstab")
}

func (s *System) fixCrypttab() error { return s.edit(s.renameIn(renameInCrypttab), "/etc/crypttab") }

func renameInCrypttab(r *renaming, line string) string {
	fields := append(strings.Fields(line), "", "", "")
	name, options := fields[1], strings.Split(fields[3], ",")
	if !isHardwareName(name) {
		return line
	}
	if without, handled := r.withoutLeftOutName(name, line); handled {
		return without
	}
	v, found := r.devices.find(name)
	// Such a device is overwritten at each boot, so it must never be taken for one that may hold data.
	overwritten := slices.ContainsFunc(options, func(option string) bool { return option == "swap" || strings.HasPrefix(option, "tmp") })
	if overwritten {
		found = found && (v.Type == "" || v.Type == volume.Swap) && !r.devices.isGuess(name)
	} else {
		found = found && (v.Type == "" || v.Type == volume.LUKS)
		if !slices.Contains(options, "noauto") && !slices.Contains(options, "nofail") {
			r.refuseGuess(name, slices.DeleteFunc(r.devices.meanings(name), func(v volume.Volume) bool { return v.Type != volume.LUKS }))
		}
	}
	stable := r.rename(name, v, found, overwritten)
	if overwritten && stable == name {
		if len(r.plan.LeftOut) > 0 {
			r.refuse("%s has %s overwritten at each boot, and with a disk left out that name may mean one that holds data", r.path, name)
		}
		r.risk("%s has %s overwritten at each boot. Check that the name means the same device on the target.", r.path, name)
	}
	return replaceField(line, 1, stable)
}

// commandLineFiles hold the kernel's command line, or what it is made from.
var commandLineFiles = []string{
	"/boot/grub*/grub.cfg", "/boot/grub*/grubenv", "/boot/grub/menu.lst", "/boot/grub/grub.conf", "/boot/efi/EFI/*/grub.c*", "/boot/efi/EFI/*/grubenv",
	"/boot/loader/entries/*.conf", "/boot/efi/loader/entries/*.conf", "/efi/loader/entries/*.conf",
	"/boot/extlinux/*.conf", "/boot/extlinux.conf", "/boot/syslinux/syslinux.cfg",
	"/etc/default/grub", "/etc/default/grub.d/*.cfg", "/etc/kernel/cmdline", "/etc/sysconfig/bootloader", "/etc/initramfs-tools/conf.d/resume",
}

var deviceArgument = regexp.MustCompile(`(?i)\b(root|resume)=(["']?)(/dev/[^\s"']+)`)

// lastRoot matches the root= of a command line that counts, and not GRUB's own variable of that name.
var lastRoot = regexp.MustCompile(`(?m)^[^#\n]*\broot=["']?((?:/dev/|[A-Z]+=)[^\s"']+)`)

// fixCommandLines refuses only if no boot entry is left that finds its root. Loaders keep entries of systems that are long gone.
func (s *System) fixCommandLines() error {
	rename := s.renameIn(renameInCommandLine)
	lost, boots := "", false
	err := s.edit(func(path, content string) (string, string) {
		if strings.HasSuffix(path, "/grub.cfg") || strings.Contains(path, "/entries/") || strings.HasSuffix(path, "/grubenv") {
			s.noteConsoles(content)
		}
		changed, what := rename(path, content)
		if strings.HasSuffix(path, "/grubenv") && changed != content { // GRUB needs it filled up to its size with #.
			changed = strings.TrimRight(changed, "#")
			changed += strings.Repeat("#", max(0, len(content)-len(changed)))
		}
		for _, m := range lastRoot.FindAllStringSubmatch(changed, -1) {
			switch {
			case strings.HasPrefix(path, "/etc/"): // No loader reads these.
			case isLost(m[1]):
				lost = path + " has root=" + m[1]
			default:
				boots = true
			}
		}
		return changed, what
	}, commandLineFiles...)
	if lost != "" && !boots {
		s.refuse("%s. The target will not have that name, and no other was found that is sure to mean the same volume", lost)
	}
	return err
}

func renameInCommandLine(r *renaming, line string) string {
	return deviceArgument.ReplaceAllStringFunc(line, func(argument string) string {
		m := deviceArgument.FindStringSubmatch(argument)
		key, name := strings.ToLower(m[1]), m[3]
		if !isHardwareName(name) {
			return argument
		}
		v, found := r.devices.find(name)
		if _, partition := r.devices.place(name); key == "root" && r.onlyRoot && r.root.Disk != volume.NoDisk && r.root.Partition == partition {
			v, found = r.root, true
		}
		if key == "resume" {
			found = found && v.Type == volume.Swap
		}
		// Without an initramfs, Linux finds no file system by its UUID.
		bare := slices.ContainsFunc(r.kernels, func(k kernel) bool { return k.path == "" })
		return m[1] + "=" + m[2] + r.rename(name, v, found, bare)
	})
}

// waitsForDisk matches the units and hooks by which an image of dracut waits for one of the source's devices by a hardware name.
var waitsForDisk = regexp.MustCompile(`(\.(wants|requires)/dev|/initqueue/finished/devexists-\\x2fdev)(-|\\x2f)` +
	`([shv]d[a-z]+\d*\.|nvme\d|disk(-|\\x2f)by(-|\\x2d)(path|id(-|\\x2f)(scsi|ata|wwn|nvme|edd)))`)

// imageSettings returns the files to replace in an initramfs, which has its own copies of some settings.
func (s *System) imageSettings(k kernel) map[string]string {
	replaced := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(k.image.Files)) {
		content, where := k.image.Files[name], name+" in "+k.path
		changed := content
		switch {
		case waitsForDisk.MatchString(name):
			replaced[name] = "\n" // The root is still waited for, by the name on the command line.
		case strings.HasSuffix(name, "/crypttab"):
			changed, _ = s.renameIn(renameInCrypttab)(where, content)
		case strings.HasPrefix(name, "conf/conf.d/"), strings.HasPrefix(name, "etc/cmdline"):
			changed, _ = s.renameIn(renameInCommandLine)(where, content)
		case name == "etc/lvm/lvm.conf", name == "etc/lvm/lvmlocal.conf":
			changed, _ = s.withoutLVMFilters(where, content)
		}
		if changed != content {
			replaced[name] = changed
		}
	}
	// An image that has been adapted before has these already.
	maps.DeleteFunc(replaced, func(name, content string) bool { return k.image.Files[name] == content })
	return replaced
}

// otherDiskSettings may name disks in ways that cannot be rewritten safely.
var otherDiskSettings = []string{
	"/etc/mdadm.conf", "/etc/mdadm/mdadm.conf", "/etc/drbd.conf", "/etc/drbd.d/*.res", "/etc/udev/rules.d/*.rules", "/etc/sysconfig/rawdevices",
	"/etc/sysconfig/oracleasm", "/etc/rc.local", "/etc/rc.d/rc.local", "/etc/auto.*", "/etc/systemd/system/*.mount", "/etc/systemd/system/*.swap",
}

var diskName = regexp.MustCompile(`(?m)^[^#\n]*(/dev/sd[a-z*?\[]|KERNEL=="sd|_SCANORDER="sd)`)

func (s *System) findOtherDiskNames() error {
	return s.edit(func(path, content string) (string, string) {
		if diskName.MatchString(content) && !strings.Contains(path, "vmware") { // The rules of VMware Tools only set timeouts.
			s.dependsOnDiskNames(path)
		}
		return content, ""
	}, otherDiskSettings...)
}
