package sheet

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Kind is what a column holds.
type Kind int

// The kinds of column.
const (
	Text Kind = iota
	// Count is a whole number.
	Count
	// Size is in MiB, unless its header or its cell names another unit.
	Size
)

// Column is a column that is looked for.
type Column struct {
	// Names are the headers that it may have, the best first.
	Names []string
	Kind  Kind
}

// Named returns a column.
func Named(kind Kind, names ...string) *Column { return &Column{Names: names, Kind: kind} }

// Schema says what to read from a sheet.
type Schema struct {
	// Columns starts with the one that the sheet must have.
	Columns []*Column
	// Prefix may stand before any header.
	Prefix string
	// Extra picks further text columns by their headers.
	Extra func(header string) bool
	// Filler is a word that stands in empty cells, other than those of the first column.
	Filler  string
	MaxRows int
	// Typed marks a sheet that people write themselves: its rows may end early, and its cells may be merged.
	Typed bool
}

// Key is a header or a word without its case, spaces and punctuation.
func Key(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '%' {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKC.String(s))
}

// units gives each in MiB. RVTools has always meant binary units, whatever it called them.
var units = map[string]float64{
	"kb": 1.0 / 1024, "kib": 1.0 / 1024, "mb": 1, "mib": 1, "gb": 1 << 10, "gib": 1 << 10, "tb": 1 << 20, "tib": 1 << 20,
}

// header is one way to name a column.
type header struct {
	column, rank int
	unit         float64
}

type headers map[string]header

func (s Schema) headers() headers {
	known := headers{}
	for i, column := range s.Columns {
		for rank, name := range column.Names {
			for _, key := range []string{Key(name), Key(s.Prefix + name)} {
				known[key] = header{i, 2 * rank, 1}
				if column.Kind != Size {
					continue
				}
				for suffix, unit := range units {
					if known[key+suffix] = (header{i, 2 * rank, unit}); unit != 1 {
						// A column in GiB beside one in MiB is someone's rounded copy.
						known[key+suffix] = header{i, 2*rank + 1, unit}
					}
				}
			}
		}
	}
	return known
}

// maxHeader keeps a long note from being folded only to find that it is no header.
const maxHeader = 200

func (h headers) find(cell string) (header, bool) {
	if len(cell) > maxHeader {
		return header{}, false
	}
	found, ok := h[Key(cell)]
	return found, ok
}

// score is how many columns a row names, or 0 without the first.
func (h headers) score(cells []string) int {
	var named []int
	for _, cell := range cells {
		if found, ok := h.find(cell); ok && !slices.Contains(named, found.column) {
			named = append(named, found.column)
		}
	}
	if !slices.Contains(named, 0) {
		return 0
	}
	return len(named)
}
