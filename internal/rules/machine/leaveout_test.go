package machine_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/rules/machine"
)

func threeDisks() machine.VM {
	return machine.VM{Disks: []machine.Disk{
		{Key: 2000, Label: "Hard disk 1", Bus: "scsi", File: "[ds] db/db.vmdk", UUID: "a"},
		{Key: 2001, Label: "Hard disk 2", Bus: "scsi", Unit: 1, File: "[ds] db/größe-000001.vmdk", UUID: "b"},
		{Key: 2002, Label: "Hard disk 3", Bus: "scsi", Unit: 2, File: "[ds] db/db_2.vmdk", UUID: "c"},
	}}
}

func TestADiskIsLeftOutByAnyOfItsNames(t *testing.T) {
	all := threeDisks().Disks
	for _, name := range []string{"Hard disk 2", " hard\u00a0DISK  2 ", "SCSI0:1", "[ds] db/größe.vmdk", "[ds] db/gro\u0308ße-000002.vmdk "} {
		vm, err := threeDisks().LeavingOut([]string{name, name})
		require.NoError(t, err, name)
		assert.Equal(t, []machine.Disk{all[0], all[2]}, vm.Disks, name)
		assert.Equal(t, all[1:2], vm.LeftOut, name)
	}
	for name, refusal := range map[string]string{"Hard disk": `"Hard disk 3" (scsi0:2, [ds] db/db_2.vmdk)`, "db_2.vmdk": "exactly one disk", "scsi0:0": "the target boots from it"} {
		_, err := threeDisks().LeavingOut([]string{name})
		assert.ErrorContains(t, err, refusal, name)
	}
}

func TestADiskThatTakesThePlaceOfALeftOutOneIsCopied(t *testing.T) {
	before, err := threeDisks().LeavingOut([]string{"Hard disk 2"})
	require.NoError(t, err)

	replaced := threeDisks()
	replaced.Disks[1].UUID = "new"
	assert.Len(t, replaced.StillLeavingOut(before.LeftOut).Disks, 3)

	renumbered := threeDisks()
	renumbered.Disks = slices.Delete(renumbered.Disks, 1, 2)
	renumbered.Disks[1].Label = "Hard disk 2"
	assert.Empty(t, renumbered.StillLeavingOut(before.LeftOut).LeftOut)

	cloned := threeDisks()
	cloned.Disks[2].UUID, cloned.Disks[2].Datastore = cloned.Disks[1].UUID, "other"
	assert.Equal(t, cloned.Disks[1:2], cloned.StillLeavingOut(before.LeftOut).LeftOut, "only the clone that was named")

	moved := threeDisks()
	moved.Disks[1].File, moved.Disks[1].Datastore = "[other] db/db_1.vmdk", "other"
	assert.Equal(t, moved.Disks[1:2], moved.StillLeavingOut(before.LeftOut).LeftOut)
}
