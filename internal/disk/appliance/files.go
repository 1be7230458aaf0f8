package appliance

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// sampleSize is how much of each end of a file goes into the fingerprint.
const sampleSize = 64 << 10

// files is a folder, or the archive in it. Names have slashes, and start from either.
type files struct {
	root *os.Root
	// members is nil outside an archive.
	members map[string]*io.SectionReader
	opened  map[string]*io.SectionReader
	closers []io.Closer
	seen    hash.Hash
}

// openFolder opens a file that the user named, which may be a link to anywhere, and the folder that it is in.
func openFolder(name string) (*files, *io.SectionReader, error) {
	f := &files{opened: map[string]*io.SectionReader{}, seen: sha256.New()}
	top, err := f.adopt(name, os.Stat, os.Open)
	if err == nil {
		f.root, err = os.OpenRoot(filepath.Dir(name))
	}
	if err != nil {
		return nil, nil, errors.Join(err, f.close())
	}
	f.closers, f.opened[filepath.Base(name)] = append(f.closers, f.root), top
	f.sample(top)
	return f, top, nil
}

// adopt looks before it opens, because opening a pipe would wait for ever.
func (f *files) adopt(name string, stat func(string) (fs.FileInfo, error), open func(string) (*os.File, error)) (*io.SectionReader, error) {
	info, err := stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file: give an OVA, an OVF or a disk image", name)
	}
	file, err := open(name)
	if err != nil {
		return nil, err
	}
	f.closers = append(f.closers, file)
	_, _ = fmt.Fprintln(f.seen, info.ModTime().Unix())
	return io.NewSectionReader(file, 0, info.Size()), nil
}

func (f *files) sample(file *io.SectionReader) {
	_, _ = fmt.Fprintln(f.seen, file.Size())
	for _, at := range []int64{0, max(file.Size()-sampleSize, 0)} {
		_, _ = io.Copy(f.seen, io.NewSectionReader(file, at, sampleSize)) // a file that cannot be read fails where it is used
	}
}

func (f *files) fingerprint() string { return fmt.Sprintf("%.16x", f.seen.Sum(nil)) }

func (f *files) close() (err error) {
	for _, closer := range f.closers {
		err = errors.Join(err, closer.Close())
	}
	return err
}

var absolute = regexp.MustCompile(`^(/|[A-Za-z][-+.\w]*:/|[A-Za-z]:)`)

// within joins a folder and a name that a file in it gives, unless that leaves the folder.
func within(folder, name string) (string, error) {
	cleaned := path.Clean(strings.ReplaceAll(name, `\`, "/"))
	if absolute.MatchString(cleaned) || cleaned == ".." || strings.HasPrefix(cleaned, "../") {
		return "", fmt.Errorf("the path %.200q leaves its folder, and only files beside or below it are read: move the file there, and name it so", name)
	}
	return path.Join(folder, cleaned), nil
}

// open returns the same reader for the same file. Its error is fs.ErrNotExist if there is none.
func (f *files) open(name string) (*io.SectionReader, error) {
	name, err := f.spelling(name)
	if file := f.opened[name]; file != nil || err != nil {
		return file, err
	}
	file := f.members[name]
	if f.members == nil {
		// The root refuses a link that leads out of it.
		if file, err = f.adopt(name, f.root.Stat, f.root.Open); err != nil {
			return nil, fmt.Errorf("%w (only files within the folder are read)", err)
		}
	}
	f.opened[name] = file
	f.sample(file)
	return file, nil
}

// spelling finds a name as Windows and macOS would, where there is none exactly so.
func (f *files) spelling(name string) (string, error) {
	if f.members[name] != nil {
		return name, nil
	}
	names := slices.Collect(maps.Keys(f.members))
	if f.members == nil {
		if _, err := f.root.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
			return name, nil
		}
		entries, _ := fs.ReadDir(f.root.FS(), path.Dir(name)) // a folder that is missing has no such file either
		for _, entry := range entries {
			names = append(names, path.Join(path.Dir(name), entry.Name()))
		}
	}
	wanted := norm.NFC.String(name)
	if names = slices.DeleteFunc(names, func(other string) bool { return !strings.EqualFold(norm.NFC.String(other), wanted) }); len(names) != 1 {
		return "", missingError(name)
	}
	return names[0], nil
}

type missingError string

func (e missingError) Error() string {
	return fmt.Sprintf("the file %.200q is missing: it must be beside the file that names it", string(e))
}

func (missingError) Is(target error) bool { return target == fs.ErrNotExist }

// joined reads the chunks of a file as one.
type joined []*io.SectionReader

func (j joined) whole() *io.SectionReader {
	var size int64
	for _, chunk := range j {
		size += chunk.Size()
	}
	return io.NewSectionReader(j, 0, size)
}

func (j joined) ReadAt(p []byte, offset int64) (read int, err error) {
	for _, chunk := range j {
		if offset >= chunk.Size() {
			offset -= chunk.Size()
			continue
		}
		part := p[read:][:min(int64(len(p)-read), chunk.Size()-offset)]
		n, err := chunk.ReadAt(part, offset)
		if read, offset = read+n, 0; n < len(part) {
			return read, err
		}
		if read == len(p) {
			return read, nil
		}
	}
	return read, io.EOF
}
