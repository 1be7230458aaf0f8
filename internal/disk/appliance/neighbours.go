package appliance

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/vmferry/vmferry/internal/disk/vmdk"
)

// checkWholeAndCurrent refuses a VMDK that reads well by itself, but is not the VM's disk as it was last:
// one piece of a split disk, or a disk that a snapshot has frozen. Often only the files beside it can tell.
func (a *Appliance) checkWholeAndCurrent(name string, file *io.SectionReader) error {
	if !strings.EqualFold(path.Ext(name), ".vmdk") {
		return nil
	}
	own, readable := vmdk.ReadRelations(file)
	neighbours := a.files.vmdksBeside(name)
	for _, other := range slices.Sorted(maps.Keys(neighbours)) {
		described := neighbours[other]
		if !slices.ContainsFunc(described.Extents, func(extent string) bool { return sameName(extent, name) }) {
			continue
		}
		if len(described.Extents) > 1 || described.Parent != "" {
			return fmt.Errorf("it is only a piece of the disk that %s describes: give that file", other)
		}
		// It holds all of that disk, whose snapshots name the descriptor.
		name, own, readable = other, described, true
		break
	}
	if readable && !own.Described {
		return errors.New("it is one piece of a split disk: give the small .vmdk that names it, with all its pieces beside it")
	}
	for _, other := range slices.Sorted(maps.Keys(neighbours)) {
		if holdsChangesTo(neighbours[other], name, own) {
			return fmt.Errorf("%s beside it is a snapshot's delta, which holds newer data: delete the VM's snapshots or clone the disk, and take the result. "+
				"To upload the disk as it was before the snapshot, copy it to a folder of its own", other)
		}
	}
	return nil
}

// holdsChangesTo goes by the name that a delta gives its parent. With a path, that may be a namesake in another folder.
func holdsChangesTo(delta vmdk.Relations, name string, disk vmdk.Relations) bool {
	parent := strings.ReplaceAll(delta.Parent, `\`, "/")
	return sameName(parent, name) || sameName(path.Base(parent), name) && delta.ParentCID == disk.CID
}

func sameName(a, b string) bool { return strings.EqualFold(norm.NFC.String(a), norm.NFC.String(b)) }

// vmdksBeside reads the other VMDKs of the folder. They stay out of the fingerprint, and one that cannot be read tells nothing.
func (f *files) vmdksBeside(name string) map[string]vmdk.Relations {
	found := map[string]vmdk.Relations{}
	entries, _ := fs.ReadDir(f.root.FS(), ".")
	for _, entry := range entries {
		if entry.Name() == name || !strings.EqualFold(path.Ext(entry.Name()), ".vmdk") {
			continue
		}
		// Opening a pipe would wait for ever.
		info, err := f.root.Stat(entry.Name())
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		file, err := f.root.Open(entry.Name())
		if err != nil {
			continue
		}
		if relations, ok := vmdk.ReadRelations(io.NewSectionReader(file, 0, info.Size())); ok {
			found[entry.Name()] = relations
		}
		_ = file.Close() // it was only read
	}
	return found
}
