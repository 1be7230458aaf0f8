package sparse

import (
	"bytes"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACopyKeepsItsHolesAndNothingOfTheOldFile(t *testing.T) {
	const size = 64 << 20
	for name, offsets := range map[string][]int64{"empty": nil, "ends in a hole": {0, 5<<20 + 17}, "ends in data": {9 << 20, size - 4}} {
		t.Run(name, func(t *testing.T) {
			from, err := os.Create(filepath.Join(t.TempDir(), "from"))
			require.NoError(t, err)
			defer func() { _ = from.Close() }()
			require.NoError(t, from.Truncate(size))
			want := make([]byte, size)
			for _, at := range offsets {
				copy(want[at:], "data")
				_, err := from.WriteAt([]byte("data"), at)
				require.NoError(t, err)
			}
			to := filepath.Join(t.TempDir(), "to")
			require.NoError(t, os.WriteFile(to, bytes.Repeat([]byte("old"), 1<<20), 0o600))

			require.NoError(t, Copy(to, from))

			got, err := os.ReadFile(to)
			require.NoError(t, err)
			assert.True(t, bytes.Equal(want, got))
			info, err := os.Stat(to)
			require.NoError(t, err)
			assert.Less(t, info.Sys().(*syscall.Stat_t).Blocks*512, int64(size/8))
		})
	}
}
