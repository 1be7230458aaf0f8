package vsphere_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/lab/estate"
)

func TestAListingByChangesFollowsTheInventory(t *testing.T) {
	f := start(t, estate.VM{Name: "web", Folder: "prod/web", PoweredOn: new(false)})
	agrees := func(path string) {
		t.Helper()
		followed, err := f.vcenter.ListByChanges(t.Context())
		require.NoError(t, err)
		whole, err := f.vcenter.List(t.Context())
		require.NoError(t, err)
		assert.ElementsMatch(t, whole, followed)
		assert.Contains(t, fmt.Sprint(followed), path)
	}
	agrees("/prod/web/web")

	// More folders than one answer holds.
	prod, err := find.NewFinder(f.simulator.Client).Folder(t.Context(), "/DC0/vm/prod")
	require.NoError(t, err)
	deepest := prod
	for range 120 {
		deepest, err = deepest.CreateFolder(t.Context(), "f")
		require.NoError(t, err)
	}
	f.task(t, func(vm *object.VirtualMachine) (*object.Task, error) {
		return deepest.MoveInto(t.Context(), []types.ManagedObjectReference{vm.Reference()})
	})
	agrees("/f/f/web")

	f.task(t, func(vm *object.VirtualMachine) (*object.Task, error) { return vm.Rename(t.Context(), "www") })
	f.task(t, func(*object.VirtualMachine) (*object.Task, error) { return prod.Rename(t.Context(), "live") })
	agrees("/live/f/")

	_, err = f.simulator.Add(t.Context(), estate.VM{Name: "db"})
	require.NoError(t, err)
	f.task(t, func(vm *object.VirtualMachine) (*object.Task, error) { return vm.Destroy(t.Context()) })
	agrees("/db")

	require.NoError(t, f.simulator.ExpireSessions(t.Context()))
	agrees("/db")
}
