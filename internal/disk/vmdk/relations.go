package vmdk

import (
	"bytes"
	"io"
	"regexp"
	"strings"
)

// Relations is what a VMDK's descriptor says of the files that it belongs with.
type Relations struct {
	// Described is false for a sparse file with no descriptor in it, which is a piece of a disk that another file describes.
	Described bool
	// CID names the disk's content. Parent is the file of the disk that this one holds the changes to, and ParentCID that disk's CID.
	CID, Parent, ParentCID string
	// Extents are the files that hold the disk's bytes.
	Extents []string
}

var (
	cidLine    = regexp.MustCompile(`(?im)^\s*CID[ \t]*=[ \t]*"?([0-9a-f]+)`)
	hintLine   = regexp.MustCompile(`(?im)^\s*parentFileNameHint[ \t]*=[ \t]*"([^"]+)"`)
	extentFile = regexp.MustCompile(`(?im)^\s*(?:RW|RDONLY|NOACCESS)\s+\d+\s+\w+\s+"([^"]+)"`)
)

// ReadRelations reads them from a descriptor, or from the one inside an image. Unlike the
// other readers it takes a snapshot's delta too. ok is false for any other kind of file.
func ReadRelations(file *io.SectionReader) (r Relations, ok bool) {
	at, length := int64(0), file.Size()
	h, err := (&File{image: file}).headerAt(0)
	sparse := err == nil
	if sparse {
		at, length = int64(h.DescriptorAt)*sectorSize, int64(h.DescriptorSize)*sectorSize
	}
	content, err := io.ReadAll(io.NewSectionReader(file, at, min(length, maxDescriptorSectors*sectorSize)))
	content, _, _ = bytes.Cut(content, []byte{0})
	text := strings.ReplaceAll(string(content), "\r", "\n")
	if err != nil || !IsDescriptor(text) {
		// A stream is always a whole disk, whatever its writer left out.
		return Relations{Described: sparse && h.compressed()}, sparse && err == nil
	}
	first := func(line *regexp.Regexp) string {
		if match := line.FindStringSubmatch(text); match != nil {
			return match[1]
		}
		return ""
	}
	r = Relations{Described: true, CID: strings.ToLower(first(cidLine)), Parent: first(hintLine), ParentCID: strings.ToLower(first(parentLine))}
	// An image keeps the name that it was made under, which may be another file's by now.
	if !sparse {
		for _, match := range extentFile.FindAllStringSubmatch(text, -1) {
			r.Extents = append(r.Extents, match[1])
		}
	}
	return r, true
}
