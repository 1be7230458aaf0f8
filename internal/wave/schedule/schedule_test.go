package schedule_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/vmferry/vmferry/api"
	_ "github.com/vmferry/vmferry/internal/testkit/seeded"
	"github.com/vmferry/vmferry/internal/wave/calendar"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

const gib = 1 << 30

var (
	monday = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)
	quota  = schedule.Resource{Kind: schedule.Quota, Name: "storage"}
)

func drawVM(t *rapid.T) schedule.VM {
	vm := schedule.VM{
		Host: fmt.Sprint("host-", rapid.IntRange(1, 3).Draw(t, "host")), Warm: rapid.Bool().Draw(t, "warm"), Running: rapid.IntRange(0, 9).Draw(t, "on") > 0,
		Scratch: []schedule.Use{{Resource: quota, Amount: rapid.Int64Range(0, 5).Draw(t, "scratch")}},
	}
	for range rapid.IntRange(1, 4).Draw(t, "disks") {
		vm.Disks = append(vm.Disks, schedule.Disk{Datastore: fmt.Sprint("ds-", rapid.IntRange(1, 2).Draw(t, "datastore")), Bytes: rapid.Int64Range(1, 100).Draw(t, "size") * gib})
	}
	return vm
}

func drawWave(t *rapid.T) (groups []schedule.Group, settings schedule.Settings) {
	for i := range rapid.IntRange(1, 14).Draw(t, "groups") {
		g := schedule.Group{Name: fmt.Sprint(i), Tiers: rapid.SliceOfN(rapid.SliceOfN(rapid.Custom(drawVM), 1, 2), 1, 3).Draw(t, "tiers")}
		for _, first := range rapid.SliceOfN(rapid.IntRange(-1, i-1), 0, 2).Draw(t, "after") {
			g.After = append(g.After, fmt.Sprint(first))
		}
		groups = append(groups, g)
	}
	settings.Limits = schedule.Limits{
		Concurrent: rapid.IntRange(1, 8).Draw(t, "concurrent"), PerHost: rapid.IntRange(1, 8).Draw(t, "perHost"), PerDatastore: rapid.IntRange(1, 12).Draw(t, "perDatastore"),
		Quotas: []schedule.Use{{Resource: quota, Amount: 12}},
	}
	if rapid.Bool().Draw(t, "windows") {
		settings.Calendar, _ = calendar.Of(api.Wave{Windows: []api.Window{{Start: "22:00", Duration: "4h", TimeZone: "UTC"}}})
	}
	return rapid.Permutation(groups).Draw(t, "order"), settings
}

// checkLimits allows a limit to be passed only by one admission that has the resource to itself.
func checkLimits(t *rapid.T, limits schedule.Limits, admissions [][]schedule.Use) {
	used, users := map[schedule.Resource]int64{}, map[schedule.Resource]map[int]bool{}
	for i, uses := range admissions {
		for _, use := range uses {
			if used[use.Resource] += use.Amount; users[use.Resource] == nil {
				users[use.Resource] = map[int]bool{}
			}
			if use.Amount > 0 {
				users[use.Resource][i] = true
			}
		}
	}
	most := map[schedule.Kind]int{schedule.Host: limits.PerHost, schedule.Datastore: limits.PerDatastore, schedule.Concurrency: limits.Concurrent, schedule.Quota: 12}
	for resource, amount := range used {
		require.True(t, amount <= int64(most[resource.Kind]) || len(users[resource]) == 1, "%d of %v are in use", amount, resource)
	}
}

// Imports finish, fail and come back in any order, whatever the estimates say.
func TestTheSchedulerKeepsLimitsAndOrderAndAlwaysEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		groups, settings := drawWave(t)
		var vms []schedule.VM
		var groupOf []int
		for i, g := range groups {
			for _, vm := range slices.Concat(g.Tiers...) {
				vms, groupOf = append(vms, vm), append(groupOf, i)
			}
		}
		s, now := schedule.New(groups, settings), monday
		moved, failed, precopied, setbacks := map[string]bool{}, map[string]bool{}, map[int]bool{}, 0
		var running []schedule.Admission
		for {
			for _, a := range s.Admit(now) {
				running = append(running, a)
				if a.Task == schedule.Precopy {
					continue
				}
				require.Len(t, a.VMs, len(slices.Concat(groups[a.Group].Tiers...)), "a group cuts over whole")
				for _, first := range groups[a.Group].After {
					require.True(t, first == "-1" || moved[first], "group %s went before %s", groups[a.Group].Name, first)
				}
				for _, vm := range a.VMs {
					require.Equal(t, vms[vm].Warm, precopied[vm])
					if vms[vm].Running && settings.Calendar.HasWindows() {
						sinceOpening := now.Add(2 * time.Hour).Sub(now.Add(2 * time.Hour).Truncate(24 * time.Hour))
						require.LessOrEqual(t, sinceOpening+s.Estimate(a.Group).Downtime+api.DefaultRollbackMargin, 4*time.Hour, "the cutover must fit")
					}
				}
			}
			var uses [][]schedule.Use
			for _, a := range running {
				var sum []schedule.Use
				for _, vm := range a.VMs {
					sum = slices.Concat(sum, vms[vm].Slots(), vms[vm].Scratch, []schedule.Use{{Resource: schedule.Resource{Kind: schedule.Concurrency}, Amount: 1}})
				}
				uses = append(uses, sum)
			}
			checkLimits(t, settings.Limits, uses)
			if len(running) == 0 {
				if now = s.Wake(); now.IsZero() {
					break
				}
				continue
			}
			now = now.Add(time.Duration(rapid.IntRange(0, 90).Draw(t, "minutes")) * time.Minute)
			at, fate := rapid.IntRange(0, len(running)-1).Draw(t, "which"), rapid.IntRange(0, 19).Draw(t, "fate")
			a := running[at]
			running = slices.Delete(running, at, at+1)
			for _, vm := range a.VMs {
				switch name := groups[a.Group].Name; {
				case fate == 19:
					s.End(vm, false)
					failed[name] = true
				case a.Task == schedule.Precopy || fate == 18 && setbacks < 5:
					s.Rest(vm, schedule.Cutover, vms[vm].Running)
					precopied[vm] = vms[vm].Warm
				default:
					s.End(vm, true)
					moved[name] = true
				}
			}
			if fate == 18 {
				setbacks++
			}
		}
		for vm, i := range groupOf {
			if name := groups[i].Name; !moved[name] && !failed[name] {
				wait := s.Waiting(vm)
				require.Equal(t, schedule.Doomed, wait.Reason, "group %s is stuck", name)
				require.True(t, failed[groups[wait.Group].Name])
			}
		}
	})
}

func TestTheLedgerKeepsLimitsAndStarvesNobody(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limits := schedule.Limits{PerHost: rapid.IntRange(1, 6).Draw(t, "perHost"), PerDatastore: rapid.IntRange(1, 9).Draw(t, "perDatastore")}
		var requests []*schedule.SlotRequest
		made := 0
		request := func() {
			made++
			vms := rapid.SliceOfN(rapid.Custom(drawVM), 1, 3).Draw(t, "vms")
			for i, vm := range vms {
				requests = append(requests, &schedule.SlotRequest{Together: fmt.Sprint(made), Size: len(vms), Slots: vm.Slots(), PerHost: limits.PerHost, PerDatastore: limits.PerDatastore})
				schedule.Grant(requests)
				require.True(t, i == len(vms)-1 || !requests[len(requests)-1].Granted, "an app gets its slots all at once")
			}
		}
		for range 8 {
			request()
		}
		// New requests keep coming, and each round the longest holder finishes. Those of the start must all be served.
		var holders []string
		for round := 0; slices.ContainsFunc(requests, func(c *schedule.SlotRequest) bool { return len(c.Together) == 1 }); round++ {
			require.Less(t, round, 100, "a request is starved")
			request()
			uses := map[string][]schedule.Use{}
			for _, request := range requests {
				if request.Granted {
					if uses[request.Together] = append(uses[request.Together], request.Slots...); !slices.Contains(holders, request.Together) {
						holders = append(holders, request.Together)
					}
				}
			}
			var all [][]schedule.Use
			for _, holder := range holders {
				all = append(all, uses[holder])
			}
			checkLimits(t, limits, all)
			require.NotEmpty(t, holders, "nothing runs while requests wait")
			requests, holders = slices.DeleteFunc(requests, func(c *schedule.SlotRequest) bool { return c.Together == holders[0] }), holders[1:]
			schedule.Grant(requests)
		}
	})
}

func alone(host string, sizes ...int64) (groups []schedule.Group) {
	for _, size := range sizes {
		groups = append(groups, schedule.Group{Tiers: [][]schedule.VM{{{Host: host, Running: true, Disks: []schedule.Disk{{Datastore: "ds", Bytes: size * gib}}}}}})
	}
	return groups
}

func TestLongCopiesGoFirstAndNoHostIsLeftIdle(t *testing.T) {
	s := schedule.New(slices.Concat(alone("a", 10, 10, 900, 10), alone("b", 1)), schedule.Settings{Limits: schedule.Limits{PerHost: 1, Concurrent: 2}})
	admitted := s.Admit(monday)
	require.Len(t, admitted, 2)
	assert.Equal(t, []int{2, 4}, []int{admitted[0].Group, admitted[1].Group})
	assert.Equal(t, schedule.Wait{Reason: schedule.ForResource, Resource: schedule.Resource{Kind: schedule.Host, Name: "a"}}, s.Waiting(0))
}

func TestWorkThatMissesAWindowTakesTheNextAndWorkThatFitsNoneIsSaidTo(t *testing.T) {
	nightly, _ := calendar.Of(api.Wave{Windows: []api.Window{{Start: "02:00", End: "04:00", TimeZone: "UTC"}}})
	line := schedule.Simulate(alone("a", 60, 60, 120), schedule.Settings{Calendar: nightly, Limits: schedule.Limits{PerHost: 1}, DiskRate: gib / 60.0}, monday)
	assert.Equal(t, monday.Add(14*time.Hour), line.Groups[0].Cutover.Start.UTC())
	assert.Equal(t, 46*time.Minute, line.Groups[0].Slack)
	assert.Equal(t, monday.Add(38*time.Hour), line.Groups[1].Cutover.Start.UTC())
	assert.Equal(t, schedule.NoWindow, line.Groups[2].Stuck.Reason)
}

func TestEstimates(t *testing.T) {
	copyTime := func(groups []schedule.Group, rate float64) time.Duration {
		return schedule.New(groups, schedule.Settings{DiskRate: rate}).Estimate(0).FinalCopy
	}
	assert.Equal(t, 1404*time.Second, copyTime(alone("a", 100), 0), "one disk at its own rate")
	assert.Equal(t, 4244*time.Second, copyTime(alone("a", slices.Repeat([]int64{100}, 30)...), 0), "ten share their host's")
	samples := schedule.Samples{}.With(schedule.Sample{Bytes: 9000, Seconds: 10}).With(schedule.Sample{Bytes: gib, Seconds: 2}).With(schedule.Sample{Bytes: gib})
	assert.InDelta(t, 900, samples.Rate(), 0.1, "the slower half counts")
	assert.Equal(t, 100*time.Second, copyTime(alone("a", 100), gib))
}
