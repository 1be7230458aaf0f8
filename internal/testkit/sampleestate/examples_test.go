package sampleestate_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/testkit/sampleestate"
)

var update = flag.Bool("update", false, "write the examples again")

func TestTheExamplesAreWhatThisPackageMakes(t *testing.T) {
	vms := sampleestate.Estate(40)
	files := map[string][][]string{"apps.csv": sampleestate.WaveSheet(vms)}
	for tab, rows := range sampleestate.NewExport(vms) {
		files["rvtools/RVTools_tab"+tab+".csv"] = rows
	}
	for name, rows := range files {
		path := filepath.Join("../../../examples", name)
		if *update {
			require.NoError(t, os.WriteFile(path, sampleestate.CSV(rows), 0o644))
		}
		saved, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(sampleestate.CSV(rows)), string(saved), "run this test with -update")
	}
}
