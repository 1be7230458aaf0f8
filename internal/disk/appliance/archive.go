package appliance

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/internal/adapter/cdi"
)

const maxMembers = 4096

func isTar(head []byte) bool { return len(head) >= 262 && string(head[257:262]) == "ustar" }

// enterArchive makes a tar file's members the only files, and returns the name of its descriptor. Nothing is unpacked.
func (f *files) enterArchive(archive *io.SectionReader) (descriptor string, err error) {
	if head := readHead(archive); !isTar(head) && (cdi.Sniff(head) != "" || strings.HasPrefix(string(head), "PK")) {
		return "", errors.New("it is not a plain tar archive, as an OVA must be: unpack it, and upload what it holds")
	}
	f.members, f.opened = map[string]*io.SectionReader{}, map[string]*io.SectionReader{}
	for reader, count := tar.NewReader(archive), 0; ; count++ {
		header, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return f.onlyMember(".ovf")
		case err != nil:
			return "", fmt.Errorf("it is not a whole tar archive (%w): copy or download it again", err)
		case count == maxMembers:
			return "", fmt.Errorf("it has more than the limit of %d files", maxMembers)
		}
		start, _ := archive.Seek(0, io.SeekCurrent) // a section cannot fail to say where it is
		if err := f.addMember(header, io.NewSectionReader(archive, start, header.Size)); err != nil {
			return "", err
		}
	}
}

func (f *files) addMember(header *tar.Header, content *io.SectionReader) error {
	name, err := within(".", header.Name)
	sparse := slices.ContainsFunc(slices.Collect(maps.Keys(header.PAXRecords)), func(key string) bool { return strings.HasPrefix(key, "GNU.sparse.") })
	switch {
	case header.Typeflag == tar.TypeXGlobalHeader:
	case err != nil:
		return err
	case header.Typeflag == tar.TypeDir || strings.HasPrefix(path.Base(name), "._"):
		// The latter is how macOS keeps a file's attributes.
	case header.Typeflag != tar.TypeReg || sparse:
		return fmt.Errorf("its member %.200q is a link, a device or a sparse entry, and an OVA holds plain files: pack it again without", header.Name)
	case f.members[name] != nil:
		return fmt.Errorf("it holds %.200q twice: pack it again with one", name)
	default:
		f.members[name] = content
	}
	return nil
}

func (f *files) onlyMember(extension string) (string, error) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(f.members)), func(name string) bool { return !strings.EqualFold(path.Ext(name), extension) })
	if len(names) != 1 {
		return "", fmt.Errorf("it holds %d %s files, and an OVA has one", len(names), extension)
	}
	return names[0], nil
}
