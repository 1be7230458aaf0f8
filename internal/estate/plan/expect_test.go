package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/estate/plan"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
)

const (
	vmUUID      = "5003a1b2-0c4d-4e5f-8a6b-7c8d9e0f1a2b"
	vcenterUUID = "9f1c0000-0c4d-4e5f-8a6b-7c8d9e0f1a2b"
)

func identified(vm *machine.Surveyed) {
	vm.InstanceUUID, vm.VCenter, vm.VCenterUUID = vmUUID, "vc.example.com", vcenterUUID
}

func TestAWaveFileSaysWhichVMsAndWhichVCenterItMeans(t *testing.T) {
	filler := func(vm *machine.Surveyed) { vm.InstanceUUID = "redacted" }
	written, err := mustMake(t, options(), cold("db", 1, identified), cold("web", 1, filler)).Waves[0].YAML()
	require.NoError(t, err)
	file, problems := wavefile.Read(written)
	require.Empty(t, problems)
	assert.Equal(t, api.ExpectedVCenter{Server: "vc.example.com", UUID: vcenterUUID}, file.ExpectVCenter)
	assert.Equal(t, []api.ExpectedVM{{Name: "db", UUID: vmUUID}, {Name: "web"}}, []api.ExpectedVM{file.VMs[0].Expect, file.VMs[1].Expect})
}

func TestASheetWhoseIDsMeanOtherVMsIsRefused(t *testing.T) {
	for _, c := range []struct {
		row  plan.Row
		says string
	}{
		{plan.Row{VM: "DB.example.com", ID: "id-db"}, ""},
		{plan.Row{VM: "its host name", ID: "id-db", UUID: vmUUID}, ""},
		{plan.Row{VM: "mail", ID: "id-db"}, `id-db is "db" in this estate, and not "mail"`},
		{plan.Row{VM: "db", UUID: vcenterUUID}, "db does not have the UUID"},
	} {
		o := options()
		o.Sheet = []plan.Row{c.row}
		if _, err := try(t, o, cold("db", 1, identified)); c.says == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, c.says)
		}
	}
}
