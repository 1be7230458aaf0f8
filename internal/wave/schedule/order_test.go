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
	// The VM on its own comes when the app has been down for a while.
	groups := slices.Concat(appOf(warm(alone("a", 20)), alone("b", 600)), alone("c", 60), alone("a", 10))
	groups[1].Name, groups[2].After = "first", []string{"first"}
	line := schedule.Simulate(groups, schedule.Settings{Limits: schedule.Limits{PerHost: 1}, DiskRate: gibAMinute}, monday)
	assert.Equal(t, line.Groups[1].Cutover.End, line.Groups[2].Cutover.Start)
}

// wide is a VM on its own on host "a", whose disks are of one size.
func wide(disks int, size int64) []schedule.Group {
	groups := alone("a", size)
	vm := &groups[0].Tiers[0][0]
	vm.Disks = slices.Repeat(vm.Disks, disks)
	return groups
}

func appOf(groups ...[]schedule.Group) []schedule.Group {
	return []schedule.Group{{Tiers: [][]schedule.VM{members(slices.Concat(groups...)...)}}}
}

func warm(groups []schedule.Group) []schedule.Group {
	for _, g := range groups {
		g.Tiers[0][0].Warm = true
	}
	return groups
}

func perHost(limit int, groups ...[]schedule.Group) *schedule.Scheduler {
	return schedule.New(slices.Concat(groups...), schedule.Settings{Limits: schedule.Limits{PerHost: limit}, DiskRate: gibAMinute})
}

func TestLongWorkMayUseTheRoomThatABookingLeaves(t *testing.T) {
	s := perHost(4, wide(2, 300), wide(3, 200), alone("a", 190, 180))
	s.Allow(2, schedule.Consent{Paused: true})
	s.Allow(3, schedule.Consent{Paused: true})
	require.Equal(t, []int{0}, admittedGroups(s, monday))
	s.Allow(2, schedule.Consent{})
	s.Allow(3, schedule.Consent{})
	assert.Equal(t, []int{2}, admittedGroups(s, monday.Add(250*time.Minute)))
}

func TestABookingKeepsHostsThatAreFreeNow(t *testing.T) {
	s := perHost(1, alone("a", 100), appOf(alone("a", 600), alone("b", 600)), alone("b", 200, 50))
	s.Allow(0, schedule.Consent{NotBefore: monday})
	assert.Equal(t, []int{0, 3}, admittedGroups(s, monday))
}

func TestAnAppBooksEachHostOnlyForItsCopyThere(t *testing.T) {
	s := perHost(1, alone("a", 100), appOf(alone("a", 900), alone("b", 900)), appOf(alone("b", 10), alone("c", 500)))
	s.Allow(0, schedule.Consent{NotBefore: monday})
	assert.Equal(t, []int{0, 2}, admittedGroups(s, monday))
}

func TestACutoverBooksItsRoomWhileItsPrecopyRuns(t *testing.T) {
	groups := slices.Concat(appOf(warm(alone("a", 30)), alone("b", 900)), alone("b", 300, 10))
	assert.Equal(t, []int{2, 0}, admittedGroups(perHost(1, groups), monday))

	for name, consent := range map[string]schedule.Consent{"approved": {Withheld: true}, "due": {NotBefore: monday.Add(time.Hour)}} {
		s := perHost(1, groups)
		s.Allow(0, consent)
		assert.Equal(t, []int{1, 0}, admittedGroups(s, monday), "nothing is kept for one that is not %s", name)
	}

	s := perHost(1, groups[:2])
	require.Equal(t, []int{0}, admittedGroups(s, monday))
	assert.Empty(t, admittedGroups(s, monday.Add(45*time.Minute)), "the precopy is late")
	assert.Equal(t, []int{1}, admittedGroups(s, monday.Add(90*time.Minute)), "the precopy may be stuck")
}

func TestAnAppLendsItsUrgencyToTheOneThatItFollowsAndBooksBehindIt(t *testing.T) {
	groups := slices.Concat(alone("a", 100, 10), alone("b", 200, 150, 150))
	groups[1].Name, groups[2].After = "first", []string{"first"}
	assert.Equal(t, []int{1}, admittedGroups(perHost(1, groups), monday))

	groups[0] = alone("a", 300)[0]
	assert.Equal(t, []int{1}, admittedGroups(perHost(1, groups), monday), "host b has more to do than host a")
}

func TestNothingPassesWorkThatWaitsForAnOverdueCopy(t *testing.T) {
	s := perHost(4, wide(2, 300), wide(3, 200), alone("a", 10))
	s.Allow(2, schedule.Consent{Paused: true})
	require.Equal(t, []int{0}, admittedGroups(s, monday))
	s.Allow(2, schedule.Consent{})
	assert.Empty(t, admittedGroups(s, monday.Add(400*time.Minute)))
}

func TestAnApprovedCutoverKeepsItsTurnHoweverLongTheQueue(t *testing.T) {
	for approved, want := range map[int][]int{3: {1, 0}, 40: {1}} {
		s := perHost(3, warm(alone("a", 600)), slices.Repeat(wide(2, 10), approved))
		for i := range approved {
			s.Allow(1+i, schedule.Consent{NotBefore: monday})
		}
		assert.Equal(t, want, admittedGroups(s, monday), "a precopy passes only cutovers that have booked, and %d wait", approved)
	}
}

func TestAnAppWithAColdMemberDoesNotGoFirstForItsWarmOne(t *testing.T) {
	s := perHost(1, appOf(warm(alone("b", 10)), alone("a", 100)), alone("a", 600))
	s.Rest(0, schedule.Cutover, true)
	assert.Equal(t, []int{1}, admittedGroups(s, monday))
}
