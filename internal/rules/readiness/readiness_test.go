package readiness_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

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
		"DiskUnsupported.*nonpersistent":   func(vm *machine.VM) { vm.Disks[0].Nonpersistent = true },
		"DeviceUnsupported.*GPU":           func(vm *machine.VM) { vm.Passthrough = []string{"GPU"} },
		"DiskUnsupported.*RDM.*Tools":      func(vm *machine.VM) { vm.Disks[0].RDM, vm.ToolsRunning = true, false },
	} {
		vm := machine.VM{Connection: "connected", Power: machine.PoweredOn, ToolsRunning: true, Snapshots: 2, Disks: []machine.Disk{{Datastore: "d", Bytes: 1}}}
		change(&vm)
		findings := readiness.CheckVM(vm, readiness.Mode{})
		assert.Regexp(t, want, findings.Err())
	}
}
