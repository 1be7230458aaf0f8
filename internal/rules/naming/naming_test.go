package naming_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/naming"
	_ "github.com/vmferry/vmferry/internal/testkit/seeded"
)

func estate(names ...string) (entries []machine.Entry) {
	for i, name := range names {
		entries = append(entries, machine.Entry{ID: fmt.Sprint("vm-", i), Name: name})
	}
	return entries
}

func TestNamesStayReadable(t *testing.T) {
	for name, want := range map[string]string{
		"web-01": "web-01", "SLES 16": "sles-16", "app_01": "app-01", "My_App Server (Prod)": "my-app-server-prod",
		"01-dc": "vm-01-dc", "Größe": "grosse", "Gro\u0308ße": "grosse", "数据库": "shu-ju-ku", "ＷＥＢ": "web", "db.example.com": "db-example-com",
	} {
		assert.Equal(t, want, naming.Targets(estate(name))["vm-0"], name)
	}
}

// The hashes are spelt out: a name that changed between releases would surprise whoever planned with it.
func TestHashesAreStable(t *testing.T) {
	long := strings.Repeat("x", 41)
	assert.Equal(t, map[string]string{"vm-0": "app-01", "vm-1": "app-01-2d62b003", "vm-2": "vm-5383aed7", "vm-3": long[:32] + "-9edba98c"},
		naming.Targets(estate("app-01", "app_01", "🙂", long+"x")))
	assert.Equal(t, long[:29]+"-3164596d-disk-0", naming.Disk(long, 0))
	assert.Equal(t, "web-disk-1", naming.Disk("web", 1))
}

func TestAnyEstateGetsValidDistinctNames(t *testing.T) {
	name := rapid.OneOf(rapid.String(), rapid.StringMatching(`[aA1_ -]{0,3}`), rapid.StringMatching(`x{36,44}[ab]?(-disk-0)?`),
		rapid.Map(rapid.IntRange(0, 5), func(i int) string { return "a-" + naming.Hash(8, fmt.Sprint("vm-", i)) }))
	rapid.Check(t, func(t *rapid.T) {
		vms := estate(rapid.SliceOfN(name, 1, 12).Draw(t, "names")...)
		targets, seen := naming.Targets(vms), map[string]bool{}
		claim := func(name string, limit int) {
			require.Empty(t, validation.IsDNS1035Label(name), name)
			require.LessOrEqual(t, len(name), limit)
		}
		for _, vm := range vms {
			target := targets[vm.ID]
			claim(target, 41)
			require.False(t, seen[target], target)
			seen[target] = true
			for _, index := range []int{0, 1, 10, 255} {
				disk := naming.Disk(target, index)
				claim(disk, 45)
				require.False(t, seen["disk "+disk], disk)
				seen["disk "+disk] = true
			}
		}
		require.Equal(t, targets, naming.Targets(rapid.Permutation(vms).Draw(t, "order")))
	})
}
