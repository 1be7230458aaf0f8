package vsphere_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// delayed returns the fixture's vCenter behind a proxy that runs meanwhile before it passes the first call of a method on.
func (f fixture) delayed(t *testing.T, method string, meanwhile func()) *vsphere.VCenter {
	t.Helper()
	behind, err := url.Parse(f.login.URL)
	require.NoError(t, err)
	meanwhile = sync.OnceFunc(meanwhile)
	proxy := httptest.NewTLSServer(&httputil.ReverseProxy{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
		Rewrite: func(r *httputil.ProxyRequest) {
			body, _ := io.ReadAll(r.In.Body)
			if bytes.Contains(body, []byte("<"+method+" ")) {
				meanwhile()
			}
			r.Out.URL, r.Out.Body = behind, io.NopCloser(bytes.NewReader(body))
		},
	})
	t.Cleanup(proxy.Close)
	return new(vsphere.Pool).VCenter(t.Context(), "late", vsphere.Login{URL: proxy.URL + "/sdk", User: f.login.User, Password: f.login.Password, Insecure: true})
}

func (f fixture) planFence(t *testing.T) (vsphere.Settings, machine.Fence) {
	t.Helper()
	settings, err := f.vcenter.Settings(t.Context(), f.id)
	require.NoError(t, err)
	planned, err := f.vcenter.PlanFence(t.Context(), settings, machine.Fence{Import: "key"})
	require.NoError(t, err)
	return settings, planned
}

func TestAFenceThatArrivesAfterItsLiftLeavesNothing(t *testing.T) {
	for _, late := range []string{"ReconfigVM_Task", "ReconfigureAutostart"} {
		t.Run(late, func(t *testing.T) {
			f := start(t, estate.VM{Name: "db", PoweredOn: new(false), Autostart: true})
			settings, planned := f.planFence(t)
			require.Len(t, planned.Adapters, 1)
			require.NotNil(t, planned.Autostart)
			lifted := false
			err := f.delayed(t, late, func() {
				now, _ := f.vcenter.Settings(t.Context(), f.id)
				_, err := f.vcenter.Lift(t.Context(), now, planned, machine.Quarantine{})
				lifted = assert.NoError(t, err)
			}).EnsureFence(t.Context(), settings, planned, "It has moved.")
			require.True(t, lifted)
			assert.Equal(t, late == "ReconfigVM_Task", fault.Is(err, &types.ConcurrentAccess{}), err)
			now, again := f.planFence(t)
			assert.False(t, now.Fence().Exists())
			assert.Equal(t, planned, again, "the adapter connects, and the host starts the VM")
		})
	}
}

// It is not known that every vCenter gives a VM a new version when it starts, so this one is made not to.
func TestAFenceUnplugsNoVMThatWasStartedJustBefore(t *testing.T) {
	f := start(t, estate.VM{Name: "db", PoweredOn: new(false)})
	settings, planned := f.planFence(t)
	before, err := f.simulator.Properties(t.Context(), f.id)
	require.NoError(t, err)
	f.task(t, func(vm *object.VirtualMachine) (*object.Task, error) { return vm.PowerOn(t.Context()) })
	f.simulator.SetVersion(f.id, before.Config.ChangeVersion)
	require.NoError(t, f.vcenter.EnsureFence(t.Context(), settings, planned, "It has moved."))
	devices, err := f.simulator.Object(f.id).Device(t.Context())
	require.NoError(t, err)
	assert.True(t, devices.FindByKey(planned.Adapters[0]).GetVirtualDevice().Connectable.Connected)
}

func TestALiftFindsAPlaceInAnOrderThatHasShrunk(t *testing.T) {
	first := start(t, estate.VM{Name: "first", PoweredOn: new(false), Autostart: true})
	made, err := first.simulator.Add(t.Context(), estate.VM{Name: "second", PoweredOn: new(false), Autostart: true})
	require.NoError(t, err)
	second := first
	second.id = made.ID
	for _, f := range []fixture{second, first} {
		settings, planned := f.planFence(t)
		require.NoError(t, f.vcenter.EnsureFence(t.Context(), settings, planned, "It has moved."))
	}
	for _, f := range []fixture{second, first} {
		settings, planned := f.planFence(t)
		left, err := f.vcenter.Lift(t.Context(), settings, planned, machine.Quarantine{})
		require.NoError(t, err)
		assert.Empty(t, left)
	}
	order, err := first.simulator.Autostart(t.Context(), first.id)
	require.NoError(t, err)
	assert.Equal(t, []int32{1, 2}, []int32{order[first.id].StartOrder, order[second.id].StartOrder})
}
