package vsphere_test

import (
	"crypto/x509/pkix"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/lab/pki"
	"github.com/vmferry/vmferry/internal/lab/vcenter"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

type fixture struct {
	simulator *vcenter.VCenter
	login     vsphere.Login
	vcenter   *vsphere.VCenter
	id        string
}

func start(t *testing.T, vm estate.VM) fixture {
	t.Helper()
	ca, err := pki.NewCA()
	require.NoError(t, err)
	certificate, err := ca.Issue(pkix.Name{})
	require.NoError(t, err)
	simulator, err := vcenter.Start(t.Context(), vcenter.Options{Password: "p@ss:/word", TLS: certificate.ServerConfig()})
	require.NoError(t, err)
	t.Cleanup(simulator.Close)
	made, err := simulator.Add(t.Context(), vm)
	require.NoError(t, err)
	login := vsphere.Login{URL: simulator.URL, User: vcenter.User, Password: "p@ss:/word", CA: string(ca.CertPEM)}
	return fixture{simulator, login, new(vsphere.Pool).VCenter(t.Context(), "lab", login), made.ID}
}

func (f fixture) task(t *testing.T, start func(*object.VirtualMachine) (*object.Task, error)) {
	t.Helper()
	_, err := f.simulator.Task(t.Context(), func() (*object.Task, error) { return start(f.simulator.Object(f.id)) })
	require.NoError(t, err)
}

func TestDescribe(t *testing.T) {
	f := start(t, estate.VM{
		Name: `50% a/b`, Folder: "prod/web", Firmware: "efi", SecureBoot: true, TPM: true, CPUs: 6, CoresPerSocket: 3, Snapshots: 2, Networks: []string{"Office"},
		Disks: []estate.Disk{{SizeMiB: 1, Controller: "nvme0"}, {SizeMiB: 2, Controller: "sata0"}, {SizeMiB: 3, Controller: "scsi1"}},
	})
	listed, err := f.vcenter.List(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []machine.Entry{{ID: f.id, Name: "50% a/b", Path: "/DC0/vm/prod/web/50% a/b"}}, listed)
	sizes := func() (vm machine.VM, mib []int64) {
		vm, err := f.vcenter.Describe(t.Context(), f.id)
		require.NoError(t, err)
		for _, disk := range vm.Disks {
			mib = append(mib, disk.Bytes>>20)
		}
		return vm, mib
	}
	vm, order := sizes()
	assert.Equal(t, []int64{3, 2, 1}, order)
	assert.Equal(t, []any{6, 3, 2, true, true, "Office", machine.Firmware{EFI: true, SecureBoot: true}},
		[]any{vm.CPUs, vm.Cores, vm.Snapshots, vm.TPM, vm.ToolsRunning, vm.NICs[0].Network, vm.Firmware})

	f.task(t, func(vm *object.VirtualMachine) (*object.Task, error) {
		return vm.Reconfigure(t.Context(), types.VirtualMachineConfigSpec{ExtraConfig: []types.BaseOptionValue{&types.OptionValue{Key: "bios.hddOrder", Value: "sata0:0"}}})
	})
	_, order = sizes()
	assert.Equal(t, []int64{2, 3, 1}, order)
	_, err = f.vcenter.Describe(t.Context(), "vm-9999")
	require.ErrorContains(t, err, "VMNotFound")
}

func TestPowerChangesAreSafeToRepeat(t *testing.T) {
	f := start(t, estate.VM{Name: "no-tools", Tools: new(false)})
	require.ErrorIs(t, f.vcenter.ShutdownGuest(t.Context(), f.id), vsphere.ErrToolsUnavailable)
	for range 2 {
		require.NoError(t, f.vcenter.PowerOff(t.Context(), f.id))
		require.NoError(t, f.vcenter.ShutdownGuest(t.Context(), f.id))
		assert.False(t, f.simulator.On(f.id))
	}
	for range 2 {
		require.NoError(t, f.vcenter.PowerOn(t.Context(), f.id))
		assert.True(t, f.simulator.On(f.id))
	}
}

func TestTheLastKnownPowerOfADisconnectedVMProvesNothing(t *testing.T) {
	f := start(t, estate.VM{Name: "lost", PoweredOn: new(false)})
	f.task(t, func(vm *object.VirtualMachine) (*object.Task, error) {
		return vm.Reconfigure(t.Context(), types.VirtualMachineConfigSpec{ExtraConfig: []types.BaseOptionValue{
			&types.OptionValue{Key: "SET.runtime.connectionState", Value: "disconnected"},
		}})
	})
	_, err := f.vcenter.Power(t.Context(), f.id)
	require.ErrorContains(t, err, "power state is unknown")
}

func TestOnlyForkliftsSnapshotsAreDeleted(t *testing.T) {
	f := start(t, estate.VM{Name: "warm", Snapshots: 1})
	for _, description := range []string{"Forklift Operator warm migration precopy", "a user's, named alike", "Forklift Operator warm migration precopy"} {
		f.task(t, func(vm *object.VirtualMachine) (*object.Task, error) {
			return vm.CreateSnapshot(t.Context(), "forklift-migration-precopy", description, false, false)
		})
	}
	gone := false
	for tries := 0; !gone && tries < 10; tries++ {
		var err error
		gone, err = f.vcenter.DeletePrecopySnapshots(t.Context(), f.id)
		require.NoError(t, err)
	}
	vm, err := f.vcenter.Describe(t.Context(), f.id)
	require.NoError(t, err)
	assert.True(t, gone)
	assert.Equal(t, 2, vm.Snapshots)
}

func TestAWrongPasswordIsNotTriedAgainAtOnce(t *testing.T) {
	f := start(t, estate.VM{Name: "any"})
	f.login.Password = "wrong"
	wrong := new(vsphere.Pool).VCenter(t.Context(), "lab", f.login)
	_, first := wrong.UUID(t.Context())
	require.ErrorContains(t, first, "LoginFailed")
	_, second := wrong.UUID(t.Context())
	assert.Same(t, first, second, "each try counts towards locking the account")
}
