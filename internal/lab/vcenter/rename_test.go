package vcenter

import (
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/lab/estate"
)

// The simulator's CreateVM begins like this, and names the VM some steps later.
func TestARenameOutlivesASiblingThatIsBeingCreated(t *testing.T) {
	v, err := Start(t.Context(), Options{Password: "secret", TLS: new(tls.Config)})
	require.NoError(t, err)
	defer v.Close()
	first, err := v.Add(t.Context(), estate.VM{Name: "first"})
	require.NoError(t, err)
	folder := v.model.Map().Get(v.Object(first.ID).Reference()).(*simulator.VirtualMachine).Parent
	_, fault := simulator.NewVirtualMachine(v.model.Service.Context, *folder, &types.VirtualMachineConfigSpec{
		Name: "half-made", Files: &types.VirtualMachineFileInfo{VmPathName: "[LocalDS_0] half-made/vm.vmx"},
	})
	require.Nil(t, fault)

	_, err = v.Add(t.Context(), estate.VM{Name: "second"})
	require.NoError(t, err)
	_, err = v.Add(t.Context(), estate.VM{Name: "second"})
	require.ErrorContains(t, err, "InvalidArgument", "the name is taken")
}
