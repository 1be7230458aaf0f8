package madeup_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/madeup"
)

var update = flag.Bool("update", false, "write the examples again")

func TestTheExamplesAreWhatThisPackageMakes(t *testing.T) {
	vms := madeup.Estate(40)
	files := map[string][][]string{"apps.csv": madeup.WaveSheet(vms)}
	for tab, rows := range madeup.NewExport(vms) {
		files["rvtools/RVTools_tab"+tab+".csv"] = rows
	}
	for name, rows := range files {
		path := filepath.Join("../../examples", name)
		if *update {
			require.NoError(t, os.WriteFile(path, madeup.CSV(rows), 0o644))
		}
		saved, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(madeup.CSV(rows)), string(saved), "run this test with -update")
	}
}
