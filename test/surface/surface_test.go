// Package surface_test holds the code to the names that releases have promised. See docs/contributing/compatibility.md.
package surface_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const listFile = "surface.txt"

var add = flag.Bool("add", false, "add new names to "+listFile+"; none is ever removed")

func TestThePublicSurfaceOnlyGrows(t *testing.T) {
	code := load(t)
	current := slices.Concat(code.goNames(t), code.jsonFields(t), code.wireNames(t), commands(), chartValues(t), temporalTypes(), metricNames(t))
	content, err := os.ReadFile(listFile)
	require.NoError(t, err)
	promised := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' || r == '\r' })

	if gone := without(promised, current); gone != nil {
		t.Errorf("Users rely on these, and they have gone or changed. Put them back:\n%s", strings.Join(gone, "\n"))
	}
	added := without(current, promised)
	if *add {
		all := slices.Sorted(slices.Values(slices.Concat(promised, added)))
		require.NoError(t, os.WriteFile(listFile, []byte(strings.Join(all, "\n")+"\n"), 0o644))
	} else if added != nil {
		t.Errorf("These are new. If they are to be kept for good, run `go test ./test/surface -add`:\n%s", strings.Join(added, "\n"))
	}
}

// without returns the lines that others lacks, sorted and each once.
func without(lines, others []string) (rest []string) {
	others = slices.Sorted(slices.Values(others))
	for _, line := range lines {
		if _, found := slices.BinarySearch(others, line); !found {
			rest = append(rest, line)
		}
	}
	slices.Sort(rest)
	return slices.Compact(rest)
}

func TestAChangedLineIsBothGoneAndNew(t *testing.T) {
	promised, current := []string{"kept", "flag --n int"}, []string{"flag --n string", "kept", "flag --n string"}
	assert.Equal(t, []string{"flag --n int"}, without(promised, current))
	assert.Equal(t, []string{"flag --n string"}, without(current, promised))
}
