package forklift

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

func capture[T any](t *testing.T, name string) *T {
	t.Helper()
	data, err := os.ReadFile("../../../test/captures/" + name + ".json")
	require.NoError(t, err)
	object := new(T)
	require.NoError(t, json.Unmarshal(data, object))
	return object
}

func TestTheOutcomeComesFromConditionsOnly(t *testing.T) {
	for name, want := range map[string]State{
		"succeeded": Succeeded, "warm-succeeded": Succeeded,
		// In the next four the VM's phase is Completed.
		"failed": Failed, "failed-create-vm": Failed, "canceled": Canceled, "canceling": Running,
		"canceled-by-map-edit": Canceled, "plan-not-ready": Blocked, "running-during-controller-restart": Blocked,
		"queued": Queued, "running": Running, "stuck-datavolume-failed": Running, "warm-paused": Paused, "warm-cutover": Running,
	} {
		transfer := capture[migration](t, "migration-"+name).transfer()
		assert.Equal(t, want, transfer.State, name)
		assert.Equal(t, name == "stuck-datavolume-failed", transfer.Suspect, name)
	}
	assert.Equal(t, "Unable to process data: test failure injected", capture[migration](t, "migration-failed").transfer().Reason)
}

func TestAWarmCopyStillRestsWhileItsPlanIsNotReady(t *testing.T) {
	m := capture[migration](t, "migration-warm-paused")
	m.Status.Conditions = capture[migration](t, "migration-running-during-controller-restart").Status.Conditions
	assert.Equal(t, Blocked, m.transfer().State)
	assert.True(t, m.transfer().Resting)
	assert.False(t, capture[migration](t, "migration-warm-cutover").transfer().Resting)
}

func TestProgressIsTheDiskTransfersInBytes(t *testing.T) {
	assert.Equal(t, api.Progress{Bytes: 12901 << 20, TotalBytes: 30 << 30, Percent: 41}, capture[migration](t, "migration-running").transfer().Progress)
	cutover := capture[migration](t, "migration-warm-cutover").transfer()
	assert.Equal(t, api.Progress{TotalBytes: 10 << 30}, cutover.Progress, "the last delta, not the finished precopy")
	assert.Equal(t, 2, cutover.Copies)
	assert.Equal(t, 10*time.Second, cutover.LastEnd.Sub(cutover.LastStart))
}

func TestWhichVerdictsAreWorthWaitingOut(t *testing.T) {
	const valid, wait, change = "valid", "wait", "change"
	verdict := func(p *plan, tools Tools) string {
		switch v := p.validation(tools); {
		case v.Pending == "":
			return valid
		case v.NeedsChange:
			return change
		}
		return wait
	}
	for name, want := range map[string]string{
		"ready": valid, "validating-vddk": wait, "maps-missing": wait, "maps-not-ready": wait, "provider-not-ready": wait, "running-during-controller-restart": wait,
		"no-vddk": change, "vddk-invalid": change, "vm-not-found": change, "unmapped": change, "guest-tools-issue": change, "warm-no-cbt": change,
	} {
		assert.Equal(t, want, verdict(capture[plan](t, "plan-"+name), ToolsRequired), name)
	}
	noTools := capture[plan](t, "plan-guest-tools-issue")
	assert.Equal(t, wait, verdict(noTools, ToolsWaived), "the VDDK image is still being tried")
	noTools.Status.Conditions = noTools.Status.Conditions[:len(noTools.Status.Conditions)-1]
	assert.Equal(t, valid, verdict(noTools, ToolsWaived))
	assert.Equal(t, wait, verdict(noTools, ToolsMoot))
	edited := capture[plan](t, "plan-ready")
	edited.Generation++
	assert.Equal(t, wait, verdict(edited, ToolsRequired))
}

func TestAStaleInventoryIsNoticed(t *testing.T) {
	known := capture[InventoryVM](t, "inventory-vm")
	live := machine.VM{Disks: []machine.Disk{
		{File: "[LocalDS_0] web-01/web-01_1.vmdk", Bytes: 20 << 30, Datastore: "datastore-26"},
		{File: "[LocalDS_0] web-01/web-01.vmdk", Bytes: 10 << 30, Datastore: "datastore-26"},
	}}
	assert.Empty(t, known.Lag(live))
	live.Disks[1].File = "[LocalDS_0] web-01/web-01-000001.vmdk"
	assert.NotEmpty(t, known.Lag(live))
	assert.Equal(t, "[LocalDS_0] web-01/web-01.vmdk", live.Disks[1].BaseFile())
	assert.Equal(t, []string{"datastore-26"}, known.datastoreIDs())
	assert.Len(t, capture[InventoryVM](t, "inventory-vm-two-nics").networkIDs(), 2)
}

func TestOnlyStatus200IsAnAnswer(t *testing.T) {
	for code, want := range map[int]string{206: "not loaded", 404: "does not have vm-1", 401: "refused the worker's token", 403: "refused", 500: "HTTP 500"} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }))
		inventory := Inventory{URL: server.URL, Connect: func(context.Context) (*http.Client, error) { return server.Client(), nil }}
		_, err := inventory.VM(t.Context(), "uid", "vm-1")
		require.ErrorContains(t, err, want)
		server.Close()
	}
	assert.Equal(t, "https://forklift-inventory.elsewhere.svc:8443", Client{}.Inventory(Access{ForkliftNamespace: "elsewhere"}).URL)
}
