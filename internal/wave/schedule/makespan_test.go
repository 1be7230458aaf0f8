package schedule_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/wave/calendar"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

const estates = 20

type simulator func([]schedule.Group, schedule.Settings, time.Time) schedule.Timeline

// lengthOf simulates a wave with no windows and every approval given.
func lengthOf(t require.TestingT, simulate simulator, groups []schedule.Group, limits schedule.Limits) time.Duration {
	line := simulate(groups, schedule.Settings{Limits: limits}, monday)
	require.False(t, slices.ContainsFunc(line.Groups, func(g schedule.GroupTimes) bool { return g.Cutover == calendar.Span{} }), "a group never moved")
	return line.End.Sub(monday)
}

// makespan is the length of a wave with the default limits.
func makespan(t require.TestingT, simulate simulator, groups []schedule.Group) time.Duration {
	return lengthOf(t, simulate, groups, schedule.Limits{})
}

// untunedSeeds is the first of the benchmark's. The scheduler was tuned on those of the tests. Never tune it on these.
const untunedSeeds = 1_000_000

// BenchmarkMakespan reports a wave's length over that of its busiest host, datastore or chain, with maxConcurrent
// out of the way. makespan-capped has the default maxConcurrent, both in the wave and in its bound.
func BenchmarkMakespan(b *testing.B) {
	var ours, inFileOrder, capped [estates]float64
	uncapped := schedule.Limits{Concurrent: api.MaxWaveVMs}
	for b.Loop() {
		for seed := range estates {
			groups := estate(untunedSeeds + seed)
			bound := lowerBounds(groups)
			capped[seed] = makespan(b, schedule.Simulate, groups).Seconds() / bound.longest().Seconds()
			delete(bound, schedule.Concurrency)
			ours[seed] = lengthOf(b, schedule.Simulate, groups, uncapped).Seconds() / bound.longest().Seconds()
			inFileOrder[seed] = lengthOf(b, schedule.SimulateInFileOrder, groups, uncapped).Seconds() / bound.longest().Seconds()
		}
	}
	slices.Sort(ours[:])
	b.ReportMetric(ours[estates-1], "makespan")
	b.ReportMetric((ours[estates/2-1]+ours[estates/2])/2, "makespan-median")
	b.ReportMetric(slices.Max(inFileOrder[:]), "makespan-file-order")
	b.ReportMetric(slices.Max(capped[:]), "makespan-capped")
}

func TestAFullWaveEndsWithinATenthOfItsLowerBoundAndNoSooner(t *testing.T) {
	for seed := range estates {
		groups := estate(seed)
		bound, length := lowerBounds(groups).longest(), makespan(t, schedule.Simulate, groups)
		assert.GreaterOrEqual(t, length, bound, "seed %d", seed)
		assert.LessOrEqual(t, length, bound+bound/10, "seed %d", seed)
	}
}

func TestWithoutMaxConcurrentAFullWaveEndsWithinATenthOfItsBusiestHostDatastoreOrChain(t *testing.T) {
	for seed := range estates {
		groups := estate(seed)
		bounds := lowerBounds(groups)
		delete(bounds, schedule.Concurrency)
		bound, length := bounds.longest(), lengthOf(t, schedule.Simulate, groups, schedule.Limits{Concurrent: api.MaxWaveVMs})
		assert.GreaterOrEqual(t, length, bound, "seed %d", seed)
		assert.LessOrEqual(t, length, bound+bound/10, "seed %d", seed)
	}
}

// In a full wave only maxConcurrent's bound is near the length. These are bound by a chain, a host and a datastore.
func TestNoSmallWaveBeatsItsLowerBoundInEitherOrder(t *testing.T) {
	for seed := range estates {
		full := estate(seed)
		for _, groups := range [][]schedule.Group{full[:10], gathered(full[:25], "one", ""), gathered(full[:25], "", "one")} {
			bound := lowerBounds(groups).longest()
			assert.GreaterOrEqual(t, makespan(t, schedule.Simulate, groups), bound, "seed %d", seed)
			assert.GreaterOrEqual(t, makespan(t, schedule.SimulateInFileOrder, groups), bound, "seed %d, in file order", seed)
		}
	}
}

func TestTheLowerBoundIsMetWhereNothingCanBeWasted(t *testing.T) {
	app := estate(2)[:1]
	assert.Equal(t, makespan(t, schedule.Simulate, app), lowerBounds(app)[chain])

	var even []schedule.Group
	for _, host := range []string{"a", "b", "c", "d"} {
		even = append(even, alone(host, slices.Repeat([]int64{50}, 10)...)...)
	}
	assert.Equal(t, makespan(t, schedule.Simulate, even), lowerBounds(even)[schedule.Concurrency])
}
