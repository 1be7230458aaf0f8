package wavefile_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
)

func TestBatchesTakeEveryVMOnceAndKeepAppsWholeAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		wave := api.Wave{Batch: rapid.IntRange(1, 6).Draw(t, "batch"), VMs: make([]api.WaveVM, rapid.IntRange(0, 6).Draw(t, "alone"))}
		for i := range rapid.IntRange(0, 5).Draw(t, "apps") {
			wave.Apps = append(wave.Apps, api.App{
				Name: fmt.Sprint(i), After: []string{fmt.Sprint(rapid.IntRange(-1, i-1).Draw(t, "after"))}, Tiers: [][]api.WaveVM{make([]api.WaveVM, rapid.IntRange(1, 5).Draw(t, "size"))},
			})
		}
		wave.Apps = rapid.Permutation(wave.Apps).Draw(t, "order")
		members := wavefile.Members(wave)
		standings := rapid.SliceOfN(rapid.SampledFrom([]wavefile.Standing{wavefile.Fresh, wavefile.Fresh, wavefile.Troubled, wavefile.Imported}), len(members), len(members)).Draw(t, "standings")
		left := func(app string) bool {
			return slices.ContainsFunc(wavefile.Split(members), func(places []int) bool {
				return members[places[0]].App == app && slices.ContainsFunc(places, func(at int) bool { return standings[at] != wavefile.Imported })
			})
		}
		for slices.Max(append(standings, wavefile.Imported)) != wavefile.Imported {
			batch := wavefile.Batch(wave, members, standings)
			require.NotEmpty(t, batch)
			first, last := members[batch[0]], members[batch[len(batch)-1]]
			require.True(t, len(batch) <= wave.Batch || first.App != "" && first.App == last.App, "only one large app may pass the size")
			for _, at := range batch {
				require.NotEqual(t, wavefile.Imported, standings[at])
				standings[at] = wavefile.Imported
			}
			for _, app := range wave.Apps {
				if slices.ContainsFunc(batch, func(at int) bool { return members[at].App == app.Name }) {
					require.False(t, left(app.Name) || left(app.After[0]), "app %s is split, or ahead of %s", app.Name, app.After[0])
				}
			}
		}
	})
}

func TestVMsThatKeepFailingDoNotHoldUpTheNextBatch(t *testing.T) {
	wave := api.Wave{Batch: 2, VMs: make([]api.WaveVM, 4)}
	assert.Equal(t, []int{2, 3}, wavefile.Batch(wave, wavefile.Members(wave), []wavefile.Standing{wavefile.Troubled, wavefile.Troubled, wavefile.Fresh, wavefile.Fresh}))
}

func TestWindowsThatCannotServeAreReportedWithNoServer(t *testing.T) {
	now := time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	wave := read(t, clean).Wave
	assert.Empty(t, wavefile.CheckWindows(wave, now))
	wave.Windows[0].Duration = "15m"
	problems := wavefile.CheckWindows(wave, now)
	require.Len(t, problems, 1)
	assert.Contains(t, problems[0].Message, `app "crm" needs 18m0s`)
	wave.Windows = []api.Window{{From: "2027-03-27 22:00", Duration: "6h", TimeZone: "UTC"}}
	assert.Contains(t, wavefile.CheckWindows(wave, now)[0].Message, "past or frozen")
}
