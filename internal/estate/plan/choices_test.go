package plan_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/estate/assess"
	"github.com/vmferry/vmferry/internal/estate/plan"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/mapping"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
)

func onNetworks(names ...string) func(*machine.Surveyed) {
	return func(vm *machine.Surveyed) {
		for _, name := range names {
			vm.NICs = append(vm.NICs, machine.NIC{Network: name})
		}
	}
}

func TestARowsChoicesComeBeforeThePlansOwn(t *testing.T) {
	o := options()
	o.Networks, o.Storage, o.Base.Defaults.Checks = map[string]string{"Servers": "shared", "Backup": "none"}, map[string]string{"d": "slow"}, []api.Check{"agent"}
	o.Sheet = rows("a", "b", "c")
	o.Sheet[0].Choices = plan.Choices{Networks: map[string]string{"Servers": "own"}, StorageClass: "fast", Checks: []api.Check{"tcp:22"}}
	o.Sheet[1].OnlyNetwork = "dmz"
	p := mustMake(t, o, cold("a", 1, onNetworks("Servers", "Backup")), cold("b", 1, onNetworks("Unmapped")), cold("c", 1, onNetworks("Servers")))
	var got []string
	for _, m := range wavefile.Members(p.Waves[0].Document) {
		got = append(got, fmt.Sprint(m.Input.Networks, " ", mapping.Storage(m.Input, api.Maps{}).Find("", "d").To, " ", m.Input.Checks))
	}
	assert.Equal(t, []string{"map[Backup:none Servers:own] fast [tcp:22]", "map[Unmapped:dmz] slow [agent]", "map[Servers:shared] slow [agent]"}, got)
	assert.Empty(t, p.Unmapped())
}

func TestAVMIsPlannedWithoutTheDiskThatItsRowLeavesOut(t *testing.T) {
	withLUN := func(vm *machine.Surveyed) {
		vm.Disks = append(vm.Disks, machine.Disk{Label: "Hard disk 2", File: "[d] a/lun.vmdk", Datastore: "d", Bytes: 1 << 50, RDM: true})
	}
	o := options()
	o.Sheet, o.Base.Defaults.Engine = rows("a", "b"), api.EngineForklift
	o.Sheet[0].LeaveOutDisks = []string{"hard disk 2"}
	p := mustMake(t, o, cold("a", 1, withLUN), cold("b", 1, withLUN))
	planned := wavefile.Members(p.Waves[0].Document)
	require.Len(t, planned, 1)
	assert.Equal(t, []any{[]string{"[d] a/lun.vmdk"}, api.EngineMover}, []any{planned[0].Input.LeaveOutDisks, planned[0].Input.Engine})
	assert.Contains(t, p.LeftOut[0].Reason, "raw device mapping")
}

func TestChoicesThatCannotBeMeantAreRefusedWithTheirRow(t *testing.T) {
	for says, choices := range map[string]plan.Choices{
		"several networks":           {OnlyNetwork: "dmz"},
		`is not on network "Server"`: {Networks: map[string]string{"Server": "dmz"}},
		"Not A Name":                 {Networks: map[string]string{"Servers": "Not A Name"}},
		"cannot be left out":         {LeaveOutDisks: []string{"Hard disk 9"}},
		"storageClass":               {StorageClass: "Gold Tier"},
		`check "ping" is not valid`:  {Checks: []api.Check{"ping"}},
	} {
		o := options()
		o.Sheet = rows("a")
		o.Sheet[0].Choices = choices
		_, err := try(t, o, cold("a", 1, onNetworks("Servers", "Backup")))
		assert.Regexp(t, "(?i)^row 2: .*"+says, err)
	}
}

func TestASlipInAnAppsNameDoesNotSplitIt(t *testing.T) {
	for _, slip := range []string{"crm.", "ｃｒｍ", "CRM;"} {
		o := options()
		o.Sheet = rows("db,crm,1", "web,"+slip+",2")
		_, err := try(t, o, cold("db", 1), cold("web", 1))
		assert.ErrorContains(t, err, `is spelt almost like "crm"`, slip)
	}
}

func TestAVMThatIsOffIsLeftOutIfOthersWaitForItsChecks(t *testing.T) {
	o := options()
	o.Sheet = rows("db,shop,1", "web,shop,2", "last,wiki,2", "first,wiki,1")
	o.Sheet[0].Checks, o.Sheet[2].Checks = []api.Check{"tcp:5432"}, []api.Check{"tcp:80"}
	p := mustMake(t, o, cold("db", 1, off), cold("web", 1), cold("last", 1, off), cold("first", 1))
	assert.Equal(t, "wave-01 Mar 6 [first last]; not db; not web", outline(p))
	assert.Contains(t, p.LeftOut[0].Reason, "CheckCannotRun")
}

func TestAColdPlanSaysWhatWarmWouldSave(t *testing.T) {
	o, vms := options(), []machine.Surveyed{cold("fit", 100, tracked), cold("huge", 300, tracked), cold("untracked", 50)}
	warm := mustMake(t, o, vms[0])
	assert.Nil(t, warm.WarmSaving)

	o.Mode = plan.Cold
	p := mustMake(t, o, vms...)
	require.NotNil(t, p.WarmSaving)
	assert.Equal(t, 2, p.WarmSaving.VMs)
	assert.Greater(t, p.WarmSaving.LongestCold.Value(), 300*time.Minute)
	assert.Less(t, p.WarmSaving.LongestWarm.Value(), time.Hour)
	for _, move := range p.Waves[0].Moves {
		assert.Equal(t, map[string]api.Duration{"fit": warm.Waves[0].Moves[0].Downtime}[move.VMs[0].Name], move.WarmDowntime)
	}
	assert.Contains(t, p.LeftOut[0].Reason, "or import warm, which needs")
}

func TestAVMIsPlannedOnlyInAWayThatAWorkerHasPassed(t *testing.T) {
	refused := api.Errorf(api.CodePermissionDenied, "No.")
	live := &assess.Live{Checks: map[string]api.ImportCheck{
		"id-both": {}, "id-cold": {WarmRefusal: refused}, "id-warm": {ColdRefusal: refused}, "id-neither": {ColdRefusal: refused, WarmRefusal: refused},
	}}
	vms := []machine.Surveyed{cold("both", 1, tracked), cold("cold", 1, tracked), cold("warm", 1, tracked), cold("neither", 1, tracked)}
	a, err := assess.Assess(machine.Estate{VMs: vms}, assess.Options{Live: live})
	require.NoError(t, err)
	for mode, want := range map[plan.Mode]map[string]bool{
		plan.Auto: {"both": true, "cold": false, "warm": true}, plan.Warm: {"both": true, "cold": false, "warm": true}, plan.Cold: {"both": false, "cold": false},
	} {
		o, warm := options(), map[string]bool{}
		o.Mode = mode
		p, err := plan.Make(t.Context(), a, o)
		require.NoError(t, err)
		for _, move := range p.Waves[0].Moves {
			warm[move.VMs[0].Name] = move.VMs[0].Warm
		}
		assert.Equal(t, want, warm, mode)
	}
}
