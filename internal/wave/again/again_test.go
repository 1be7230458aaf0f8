package again_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/wave/again"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
)

var now = time.Date(2027, 3, 7, 1, 0, 0, 0, time.UTC)

func rolledBack(id string) *record.Record {
	return &record.Record{
		ID: "import-" + id, Stage: record.Committed, CommittedAt: now, Outcome: api.PhaseRolledBack, VM: machine.VM{Entry: machine.Entry{ID: id}},
		Input: api.ImportInput{Source: "lab", VM: id, Namespace: "tenant-a", Cutover: api.CutoverAuto}, Target: api.Target{Namespace: "tenant-a", Name: "of-" + id},
	}
}

func TestARetryKeepsEverySettingButTheConsent(t *testing.T) {
	rec := rolledBack("vm-1")
	rec.Wave = "wave-01-2027-03-06T22:00:00Z"
	// Every field gets a value, so that one that is added later and forgotten here fails the test.
	for field, value := range reflect.ValueOf(&rec.Input).Elem().Fields() {
		switch {
		case !value.IsZero() || field.Name == "Inherited":
		case value.Kind() == reflect.String:
			value.SetString(api.EngineMover)
		case value.Kind() == reflect.Bool:
			value.SetBool(true)
		case value.Kind() == reflect.Slice:
			value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		case value.Kind() == reflect.Map:
			value.Set(reflect.ValueOf(map[string]string{"from": "to"}))
		default:
			value.Set(reflect.ValueOf(api.Hooks{AfterStart: []string{"warm-cache"}}))
		}
	}
	rec.VM.LeftOut = []machine.Disk{{File: "[ds] vm/scratch-000001.vmdk"}}
	retry := again.Plan([]*record.Record{rec}, api.RetryInput{}, nil, now)
	want := rec.Input
	want.LeaveOutDisks = []string{"[ds] vm/scratch.vmdk"}
	want.Name, want.Cutover, want.DiskTag = "of-vm-1", "", "try2"
	assert.Equal(t, want, wavefile.Members(*retry.Wave)[0].Input)
	assert.Equal(t, "wave-01-2027-03-07T01:00:00Z", retry.ID)
}

func TestAnAppKeepsItsTiersItsWavesNameAndWhatItsMapsSaid(t *testing.T) {
	records := []*record.Record{rolledBack("vm-1"), rolledBack("vm-2"), rolledBack("vm-3")}
	for i, rec := range records {
		rec.Wave, rec.App = "night-shift", &record.Membership{Name: "crm", Wave: "wave-01", Tier: min(i, 1) * 2}
	}
	records[0].VM.NICs = []machine.NIC{{NetworkID: "network-1", Network: "front"}, {NetworkID: "network-2", Network: "back"}, {NetworkID: "network-3", Network: "other"}}
	records[0].Input.Networks = map[string]string{"front": "dmz"}
	records[0].Input.Inherited = []api.Maps{{Networks: map[string]string{"network-1": "lan", "back": "lan"}}}

	wave := *again.Plan(records, api.RetryInput{}, []string{"wave-01/ldap"}, now).Wave
	require.Empty(t, wavefile.Check(wave))
	members := wavefile.Members(wave)
	assert.Equal(t, []int{0, 1, 1}, []int{members[0].Tier, members[1].Tier, members[2].Tier})
	assert.Equal(t, map[string]string{"network-1": "dmz", "network-2": "lan"}, members[0].Input.Networks)
	assert.Equal(t, []string{"wave-01", "wave-01/ldap"}, append([]string{wave.Name}, wavefile.EarlierApps(wave)...))
}

func TestNewDisksTakeOnlyNamesThatAreFree(t *testing.T) {
	second := rolledBack("vm-1")
	second.Input.DiskTag = "try2"
	second.Succeed(rolledBack("vm-1"))
	tag := func(deleteDisks bool) string {
		return again.Plan([]*record.Record{second}, api.RetryInput{DeleteDisks: deleteDisks}, nil, now).Import.DiskTag
	}
	assert.Equal(t, "try3", tag(false))
	assert.Equal(t, "try2", tag(true), "the first import's disks still have the plain names")
}
