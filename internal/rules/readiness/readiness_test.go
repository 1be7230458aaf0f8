package readiness_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/readiness"
)

func TestEveryBlockerIsReported(t *testing.T) {
	for want, change := range map[string]func(*machine.VM){
		"^<nil>$":                          func(*machine.VM) {},
		"VMNotImportable.*template":        func(vm *machine.VM) { vm.Template = true },
		"VMNotImportable.*suspended":       func(vm *machine.VM) { vm.Power = machine.Suspended },
		"VMNotImportable.*orphaned":        func(vm *machine.VM) { vm.Connection = "orphaned" },
		"VMNotImportable.*Fault Tolerance": func(vm *machine.VM) { vm.FaultTolerance = true },
		"VMNotImportable.*no disks":        func(vm *machine.VM) { vm.Disks = nil },
		"DiskUnsupported.*encrypted":       func(vm *machine.VM) { vm.Disks[0].Encrypted = true },
		"DiskUnsupported.*no datastore":    func(vm *machine.VM) { vm.Disks[0].Datastore = "" },
		"DiskUnsupported.*no size":         func(vm *machine.VM) { vm.Disks[0].Bytes = 0 },
		"DeviceUnsupported.*GPU":           func(vm *machine.VM) { vm.Passthrough = []string{"GPU"} },
		"DiskUnsupported.*RDM.*Tools":      func(vm *machine.VM) { vm.Disks[0].RDM, vm.ToolsRunning = true, false },
	} {
		vm := machine.VM{Connection: "connected", Power: machine.PoweredOn, ToolsRunning: true, Snapshots: 2, Disks: []machine.Disk{{Datastore: "d", Bytes: 1}}}
		change(&vm)
		findings := readiness.CheckVM(vm, readiness.Mode{})
		assert.Regexp(t, want, findings.Err())
	}
}

func TestQuota(t *testing.T) {
	const gib = 1 << 30
	demand := readiness.Demand{Class: "fast", Disks: []machine.Disk{{Bytes: 60 * gib}, {Bytes: 40 * gib}}, MemoryMiB: 4096}
	for _, c := range []struct {
		resource string
		left     int64
		want     string
		warnings int
	}{
		{"requests.storage", 150 * gib, "needs 206 GiB.*leaves 150 GiB. Raise it by at least 56 GiB", 0},
		{"requests.storage", 206 * gib, "<nil>", 1},
		{"requests.storage", 306 * gib, "<nil>", 0},
		{"fast.storageclass.storage.k8s.io/requests.storage", -gib, "leaves 0 MiB. Raise it by at least 207 GiB", 0},
		{"slow.storageclass.storage.k8s.io/requests.storage", 0, "<nil>", 0},
		{"persistentvolumeclaims", 3, "needs 4 of", 0},
		{"limits.memory", 3 * gib, "needs 4 GiB", 0},
	} {
		findings := readiness.CheckQuota([]readiness.Allowance{{Quota: "q", Resource: c.resource, Left: c.left}}, demand)
		assert.Regexp(t, c.want, findings.Err(), c)
		assert.Len(t, findings.Warnings, c.warnings, c)
	}
}

func TestAWarmCopyStillNeedsRoomForItsHandoff(t *testing.T) {
	findings := readiness.CheckQuota([]readiness.Allowance{{Resource: "requests.storage", Left: 1 << 20}}, readiness.Demand{Disks: []machine.Disk{{Bytes: 2 << 20}}, Copied: true})
	require.ErrorContains(t, findings.Err(), "needs 2 MiB of requests.storage (a second claim")
}
