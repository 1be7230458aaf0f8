// Package linux finds a Linux system on a guest's disks, and changes what would keep it from booting on the target.
// Its network settings are the business of package netconf.
package linux

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/internal/guest"
	"github.com/vmferry/vmferry/internal/guest/volume"
)

// System is an installed Linux whose file systems are mounted.
type System struct {
	set     volume.Set
	plan    guest.Plan
	devices *devices
	// result gathers the changes and risks.
	result *guest.Result

	root volume.Volume
	// onlyRoot is set if the disks hold no other Linux.
	onlyRoot bool
	// mounted has the volume at each mount point but the root.
	mounted map[string]volume.Volume
	kernels []kernel
	// diskNamesIn are the files that still name disks as /dev/sdX.
	diskNamesIn []string
	// serialEntries and otherEntries count the boot entries with and without a serial console.
	serialEntries, otherEntries int
	// refusal is the first name that was found to keep the guest from booting, or to risk mounting the wrong data.
	refusal error
}

// root is a file system that holds an installed Linux.
type root struct {
	volume    volume.Volume
	subvolume string
	fstab     []fstabEntry
}

var rootTypes = []string{"ext2", "ext3", "ext4", volume.XFS, volume.Btrfs, "f2fs", "reiserfs", "jfs"}

// Open finds the guest's Linux and mounts its system's file systems. It returns nil if there is none.
// It and the System's methods note in result what they find and do.
func Open(set volume.Set, plan guest.Plan, result *guest.Result) (*System, error) {
	s := &System{set: set, plan: plan, result: result, mounted: map[string]volume.Volume{}}
	// The first look leaves journals alone, so that data volumes keep every byte.
	// After a forced stop, a root may make sense only once its journal has been replayed.
	roots, err := s.findRoots(volume.Mount{At: "/", ReadOnly: true})
	if len(roots) == 0 {
		if err = set.UnmountAll(); err == nil {
			roots, err = s.findRoots(volume.Mount{At: "/"})
		}
	}
	if len(roots) == 0 {
		return nil, err
	}
	s.onlyRoot = len(roots) == 1
	slices.SortStableFunc(roots, func(a, b root) int { return a.doubt(set.Volumes()) - b.doubt(set.Volumes()) })
	for _, other := range roots[1:] {
		s.risk("There is another Linux on %s, which was not adapted. That on %s was.", other.volume, roots[0].volume)
	}
	if err := s.mount(roots[0]); err != nil {
		return nil, err
	}
	result.OS, err = s.name()
	return s, err
}

func (s *System) findRoots(how volume.Mount) ([]root, error) {
	var roots []root
	var unmountable []volume.Volume
	for _, v := range s.set.Volumes() {
		if !slices.Contains(rootTypes, v.Type) {
			continue
		}
		found, err := s.lookForRoot(v, how)
		if errors.Is(err, volume.ErrUnmountable) {
			unmountable = append(unmountable, v)
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, found...)
	}
	if len(roots) > 0 || !how.ReadOnly { // Otherwise there is another look.
		for _, v := range unmountable {
			s.risk("The %s file system on %s could not be opened, and was left as it is.", v.Type, v)
		}
	}
	return roots, nil
}

// lookForRoot returns the root that a volume holds, if it holds one.
func (s *System) lookForRoot(v volume.Volume, how volume.Mount) ([]root, error) {
	if err := s.set.Mount(v, how); err != nil {
		return nil, err
	}
	subvolumes := []string{""}
	if v.Type == volume.Btrfs {
		subvolumes = append(subvolumes, "/@", "/root", "/@rootfs") // Those of Ubuntu, Fedora and Debian.
	}
	for _, subvolume := range subvolumes {
		folders, err := s.set.Glob(subvolume + "/*")
		if err != nil {
			return nil, err
		}
		if !slices.Contains(folders, subvolume+"/etc") || !slices.Contains(folders, subvolume+"/sbin") {
			continue
		}
		fstab, err := s.read(subvolume + "/etc/fstab")
		if err != nil {
			return nil, err
		}
		return []root{{volume: v, subvolume: subvolume, fstab: parseFstab(fstab)}}, s.set.UnmountAll()
	}
	return nil, s.set.UnmountAll()
}

// doubt is higher for a root that is less likely to be the one that boots. A backup names the original in its fstab,
// and a container's root names none.
func (r root) doubt(volumes []volume.Volume) int {
	i := slices.IndexFunc(r.fstab, func(e fstabEntry) bool { return e.at == "/" })
	if i < 0 {
		return 1
	}
	if named, ok := byStableName(volumes, r.fstab[i].device); ok && named != r.volume {
		return 2
	}
	return 0
}

// systemFolders are the mount points that may hold what is read or changed, parents first. Data is never mounted.
var systemFolders = []string{"/usr", "/etc", "/var", "/var/lib", "/boot", "/boot/efi", "/efi"}

func (s *System) mount(r root) error {
	if err := s.set.Mount(r.volume, volume.Mount{At: "/", Subvolume: r.subvolume}); err != nil {
		return fmt.Errorf("the root on %s: %w", r.volume, err)
	}
	s.root = r.volume
	// Only now has the journal been replayed.
	fstab, err := s.read("/etc/fstab")
	if err != nil {
		return err
	}
	s.devices = &devices{
		disks: slices.Concat(s.plan.Disks, s.plan.LeftOut), copied: len(s.plan.Disks), volumes: s.set.Volumes(), known: map[string]volume.Volume{}, fstab: parseFstab(fstab),
		lastMounted: s.set.LastMounted, mountPoints: map[volume.Volume]string{},
	}
	if entry, ok := s.mountedAt("/"); ok {
		s.devices.known[entry.device] = r.volume
	}
	s.devices.findOrders()
	for _, folder := range systemFolders {
		entry, ok := s.mountedAt(folder)
		if !ok {
			continue
		}
		v, ok := s.devices.find(entry.device)
		if !ok {
			v, ok = s.onlyArray(entry, r.volume)
		}
		if !ok {
			s.risk("%s is on %s, which was not found or is encrypted. Nothing in it was checked.", folder, entry.device)
			continue
		}
		if err := s.set.Mount(v, volume.Mount{At: folder, Subvolume: entry.subvolume()}); err != nil {
			return fmt.Errorf("%s on %s: %w", folder, v, err)
		}
		s.mounted[folder] = v
	}
	return nil
}

// onlyArray finds the volume of an entry such as /dev/md0, since the appliance numbers RAID arrays in its own way.
func (s *System) onlyArray(entry fstabEntry, root volume.Volume) (volume.Volume, bool) {
	arrays := slices.DeleteFunc(slices.Clone(s.set.Volumes()), func(v volume.Volume) bool {
		return v == root || !strings.HasPrefix(v.Device, "/dev/md") || !s.devices.fits(entry.device, v)
	})
	if !strings.HasPrefix(entry.device, "/dev/md") || len(arrays) != 1 {
		return volume.Volume{}, false
	}
	return arrays[0], true
}

func (s *System) mountedAt(folder string) (fstabEntry, bool) {
	for _, entry := range s.devices.fstab {
		if entry.at == folder && !slices.Contains(entry.options, "bind") {
			return entry, true
		}
	}
	return fstabEntry{}, false
}

var prettyName = regexp.MustCompile(`(?m)^PRETTY_NAME=["']?([^"'\n]+)`)

func (s *System) name() (string, error) {
	for _, path := range []string{"/etc/os-release", "/usr/lib/os-release", "/etc/redhat-release", "/etc/SuSE-release"} {
		content, err := s.read(path)
		if err != nil {
			return "", err
		}
		if m := prettyName.FindStringSubmatch(content); m != nil {
			return m[1], nil
		}
		if line, _, _ := strings.Cut(content, "\n"); line != "" && !strings.Contains(line, "=") && line[0] != '#' {
			return line, nil
		}
	}
	return "Linux", nil
}

// read returns a text file, which is empty if it does not exist.
func (s *System) read(path string) (string, error) {
	content, err := s.set.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(content), err
}

// glob returns the paths that match any of the patterns.
func (s *System) glob(patterns ...string) ([]string, error) {
	var paths []string
	for _, pattern := range patterns {
		found, err := s.set.Glob(pattern)
		if err != nil {
			return nil, err
		}
		paths = append(paths, found...)
	}
	return paths, nil
}

func (s *System) changed(format string, args ...any) {
	s.result.Changes = append(s.result.Changes, fmt.Sprintf(format, args...))
}

func (s *System) risk(format string, args ...any) {
	if risk := fmt.Sprintf(format, args...); !slices.Contains(s.result.Risks, risk) {
		s.result.Risks = append(s.result.Risks, risk)
	}
}
