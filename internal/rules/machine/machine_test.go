package machine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/rules/machine"
)

func TestFind(t *testing.T) {
	estate := []machine.Entry{
		{ID: "vm-1", Name: "web", Path: "/DC/vm/a/web"}, {ID: "vm-2", Name: "web", Path: "/DC/vm/b/web"},
		{ID: "vm-3", Name: "vm-1", Path: "/DC/vm/vm-1"}, {ID: "vm-4", Name: "Café", Path: "/DC/vm/Café"}, {ID: "vm-5", Name: "db*", Path: "/DC/vm/db*"},
	}
	for query, want := range map[string]string{"vm-1": "vm-1", "b/web": "vm-2", "/DC/vm/a/web": "vm-1", "/DC/vm/vm-1": "vm-3", "Cafe\u0301": "vm-4", "db*": "vm-5"} {
		found, err := machine.Find(estate, query)
		require.NoError(t, err, query)
		assert.Equal(t, want, found.ID, query)
	}
	for query, want := range map[string]string{
		"web": `VMAmbiguous: 2 VMs match "web": "/DC/vm/a/web" (vm-1), "/DC/vm/b/web" (vm-2)`, "café": "Did you mean", "w*": "VMNotFound", "eb": "VMNotFound",
	} {
		_, err := machine.Find(estate, query)
		require.ErrorContains(t, err, want)
	}
}

func TestTopologyKeepsEveryCPU(t *testing.T) {
	for given, want := range map[[2]int][2]int{{8, 4}: {2, 4}, {6, 4}: {6, 1}, {2, 0}: {2, 1}, {1, 2}: {1, 1}} {
		sockets, cores := machine.VM{CPUs: given[0], Cores: given[1]}.Topology()
		assert.Equal(t, want, [2]int{sockets, cores})
	}
}

func TestWhichChangesNeedANewPlanOrSpoilACopy(t *testing.T) {
	with := func(disks ...machine.Disk) machine.VM { return machine.VM{Disks: disks} }
	base := machine.Disk{Key: 1, Bytes: 10, Datastore: "a", File: "x.vmdk", UUID: "u"}
	for name, c := range map[string]struct {
		vm                  machine.VM
		samePlan, sameDisks bool
	}{
		"snapshot":     {with(machine.Disk{Key: 1, Bytes: 10, Datastore: "a", File: "x-000001.vmdk"}), true, true},
		"storage move": {with(machine.Disk{Key: 1, Bytes: 10, Datastore: "b", UUID: "u"}), false, true},
		"grown":        {with(machine.Disk{Key: 1, Bytes: 11, Datastore: "a"}), false, false},
		"added":        {with(base, machine.Disk{Key: 2}), false, false},
	} {
		assert.Equal(t, c.samePlan, c.vm.CopyKey() == with(base).CopyKey(), name)
		assert.Equal(t, c.sameDisks, machine.SameDisks(c.vm, with(base)), name)
	}
}
