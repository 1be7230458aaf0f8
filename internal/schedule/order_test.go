package schedule_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/calendar"
	"github.com/vmferry/vmferry/internal/schedule"
)

// gibAMinute makes a disk's size its copy's length in minutes.
const gibAMinute = gib / 60.0

func admittedGroups(s *schedule.Scheduler, now time.Time) (groups []int) {
	for _, a := range s.Admit(now) {
		groups = append(groups, a.Group)
	}
	return groups
}

func TestOnlyWorkThatEndsInTimePassesAnAppThatWaitsForRoom(t *testing.T) {
	app := schedule.Group{Tiers: [][]schedule.VM{members(alone("a", 200, 200, 200)...)}}
	for name, limits := range map[string]schedule.Limits{"maxConcurrent": {Concurrent: 3}, "host": {PerHost: 3}} {
		groups := slices.Concat(alone("a", 300), []schedule.Group{app}, alone("a", 150, 20, 20))
		s := schedule.New(groups, schedule.Settings{Limits: limits, DiskRate: gibAMinute})
		for _, later := range []int{2, 3, 4} {
			s.Allow(later, schedule.Consent{Paused: true})
		}
		require.Equal(t, []int{0}, admittedGroups(s, monday), name)

		s.Allow(2, schedule.Consent{})
		s.Allow(3, schedule.Consent{})
		assert.Equal(t, []int{3}, admittedGroups(s, monday.Add(200*time.Minute)), "%s: the app can begin in 100 minutes", name)

		s.End(5, true)
		s.Allow(4, schedule.Consent{})
		assert.Empty(t, admittedGroups(s, monday.Add(400*time.Minute)), "%s: a copy that is overdue may end at any moment", name)

		s.End(0, true)
		assert.Equal(t, []int{1}, admittedGroups(s, monday.Add(401*time.Minute)), name)
	}
}

func TestABusyHostGoesFirstEvenWhenMaxConcurrentIsBusier(t *testing.T) {
	groups := slices.Concat(alone("a", 60), alone("b", 60), alone("c", 60), alone("d", 60), alone("busy", 50, 50))
	s := schedule.New(groups, schedule.Settings{Limits: schedule.Limits{Concurrent: 2, PerHost: 1}, DiskRate: gibAMinute})
	assert.Equal(t, []int{4, 0}, admittedGroups(s, monday))
}

func TestALongPrecopyPassesOnlyACutoverThatNothingAwaits(t *testing.T) {
	groups := alone("a", 10, 600)
	groups[1].Tiers[0][0].Warm = true
	first := func(windows []api.Window, consents ...schedule.Consent) []int {
		open, _ := calendar.Of(api.Wave{Windows: windows})
		s := schedule.New(groups, schedule.Settings{Calendar: open, Limits: schedule.Limits{Concurrent: 1}, DiskRate: gibAMinute})
		for _, consent := range consents {
			s.Allow(0, consent)
		}
		return admittedGroups(s, monday)
	}
	assert.Equal(t, []int{1}, first(nil))
	assert.Equal(t, []int{0}, first([]api.Window{{Start: "11:00", Duration: "4h", TimeZone: "UTC"}}), "in a window")
	assert.Equal(t, []int{0}, first(nil, schedule.Consent{Withheld: true}, schedule.Consent{}), "once approved")
	assert.Equal(t, []int{0}, first(nil, schedule.Consent{NotBefore: monday}), "at its time")
	assert.Equal(t, []int{0}, first(nil, schedule.Consent{NotAfter: monday.Add(time.Hour)}), "before its approval expires")
	groups[0].Tiers[0][0].Warm = true
	s := schedule.New(groups, schedule.Settings{Limits: schedule.Limits{Concurrent: 1}, DiskRate: gibAMinute})
	s.Rest(0, schedule.Cutover, true)
	assert.Equal(t, []int{0}, admittedGroups(s, monday), "with a warm copy")
}

func TestAWarmMemberLeavesItsHostWhileAColdOneIsStillCopied(t *testing.T) {
	app := schedule.Group{Tiers: [][]schedule.VM{members(slices.Concat(alone("a", 20), alone("b", 600))...)}}
	app.Tiers[0][0].Warm = true
	// The VM on its own comes when the app has been down for a while.
	groups := slices.Concat([]schedule.Group{app}, alone("c", 60), alone("a", 10))
	groups[1].Name, groups[2].After = "first", []string{"first"}
	line := schedule.Simulate(groups, schedule.Settings{Limits: schedule.Limits{PerHost: 1}, DiskRate: gibAMinute}, monday)
	assert.Equal(t, line.Groups[1].Cutover.End, line.Groups[2].Cutover.Start)
}
