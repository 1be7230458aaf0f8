// Package readiness holds the rules that decide whether a VM can be imported.
package readiness

import (
	"fmt"
	"strings"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// Findings are what the rules found. Each message says how to fix it.
type Findings struct {
	Blockers []*api.Error
	Warnings []string
	// Details has CheckVM's blockers and warnings again, each in its parts.
	Details []Finding
}

func (f *Findings) add(severity Severity, code api.Code, problem, fix string) {
	f.Details = append(f.Details, Finding{Code: code, Severity: severity, Message: problem, Fix: fix})
	if severity == Blocker {
		f.block(code, "%s %s", problem, fix)
	} else {
		f.Warnings = append(f.Warnings, problem+" "+fix)
	}
}

func (f *Findings) block(code api.Code, format string, args ...any) {
	f.Blockers = append(f.Blockers, api.Errorf(code, format, args...))
}

// Err reports every blocker at once, under the first one's code.
func (f *Findings) Err() error {
	if len(f.Blockers) == 0 {
		return nil
	}
	var messages []string
	for _, blocker := range f.Blockers {
		messages = append(messages, blocker.Message)
	}
	return &api.Error{Code: f.Blockers[0].Code, Message: strings.Join(messages, " ")}
}

// Mode is how the VM would be imported.
type Mode struct {
	Warm, ForceStop bool
	// ReadsIndependent is true for an engine that can copy an independent disk.
	ReadsIndependent bool
	// TurnsTrackingOn is true for an engine that sees to change tracking itself.
	TurnsTrackingOn bool
	// OwnSnapshots is how many of the VM's snapshots a warm copy under way may account for.
	OwnSnapshots int
}

// CheckVM applies the rules about the source VM.
func CheckVM(vm machine.VM, mode Mode) Findings {
	var f Findings
	switch {
	case vm.Connection != "connected":
		f.add(Blocker, api.CodeVMNotImportable, fmt.Sprintf("vCenter reports the VM as %s.", vm.Connection), "Reconnect its host or datastore.")
		return f
	case vm.Template:
		f.add(Blocker, api.CodeVMNotImportable, "This is a template.", "Convert it to a VM first.")
	case vm.Question != "":
		f.add(Blocker, api.CodeVMNotImportable, "The VM has stopped at a question: "+vm.Question+".", machine.HowToAnswer(vm.ID))
	case vm.Power == machine.Suspended:
		f.add(Blocker, api.CodeVMNotImportable, "The VM is suspended, and its memory cannot be copied.", "Resume it or shut it down.")
	case vm.FaultTolerance:
		f.add(Blocker, api.CodeVMNotImportable, "The VM has Fault Tolerance on.", "Turn it off.")
	case len(vm.Disks) == 0:
		f.add(Blocker, api.CodeVMNotImportable, "The VM has no disks, so there is nothing to import.", "Leave it behind, or attach its disks.")
	}
	for _, disk := range vm.Disks {
		if problem, fix := diskProblem(disk, mode); problem != "" {
			f.add(Blocker, api.CodeDiskUnsupported, fmt.Sprintf("Disk %s %s.", diskName(disk), problem), fix)
		}
	}
	for _, device := range vm.Passthrough {
		f.add(Blocker, api.CodeDeviceUnsupported, fmt.Sprintf("Device %q is passed through from the host and cannot move.", device), "Remove it from the VM.")
	}
	f.checkTools(vm, mode)
	f.checkGuest(vm)
	if mode.Warm {
		f.checkWarm(vm, mode)
	}
	if vm.NeedsConsolidation {
		f.add(Warning, CodeConsolidationNeeded, "The VM's disks need consolidation, which slows the copy.", "Consolidate them in vCenter.")
	}
	if vm.AsksAtPowerOn && vm.Power == machine.PoweredOn {
		f.add(Warning, CodeAsksAtPowerOn, "A serial port writes to a file, so if the source is started again, vSphere holds it until someone says what to do with that file.",
			"Set answer.msg.serial.file.open to Append in the VM's advanced parameters, or remove the port.")
	}
	if mixedBuses(vm.Disks) {
		f.add(Warning, CodeBootDiskUncertain, fmt.Sprintf("The disks are on several kinds of controller, and the target boots from %q.", vm.Disks[0].Label),
			"If that is wrong, set the boot order in vSphere.")
	}
	return f
}

func diskName(disk machine.Disk) string {
	if disk.File == "" {
		return fmt.Sprintf("%q", disk.Label)
	}
	return fmt.Sprintf("%q (%s)", disk.Label, disk.File)
}

const leaveItOut = "leave it out with --leave-out-disk (leaveOutDisks, or a planning sheet's column Leave out disks)."

func diskProblem(disk machine.Disk, mode Mode) (problem, fix string) {
	switch {
	case disk.RDM:
		return "is a raw device mapping (RDM), which VDDK cannot read", "Convert it to a virtual disk with Storage vMotion, or " + leaveItOut
	case disk.Shared:
		return "is shared (multi-writer or SCSI bus sharing), so another VM could change it during the copy", "Turn sharing off, or " + leaveItOut
	case disk.Nonpersistent:
		return "is independent and nonpersistent, so the shutdown would discard what the guest has written to it", "Save what you need from it and set its mode to Dependent, or " + leaveItOut
	case disk.Independent && !mode.ReadsIndependent:
		return "is independent, which VDDK cannot read", "Set its mode to Dependent, import cold with --engine direct, or " + leaveItOut
	case disk.LargeSectors:
		return "has sectors of 4 KiB, and on the target's 512-byte sectors the guest would not find its partitions", "Move its data to a disk with 512-byte sectors, or " + leaveItOut
	case disk.Encrypted:
		return "is encrypted by vSphere", "Decrypt it by changing its storage policy."
	case disk.Datastore == "":
		return "has no datastore", "Reconnect the datastore, or detach the disk."
	case disk.Bytes <= 0:
		return "has no size, which means that its file is missing or damaged", "Repair or detach it."
	}
	return "", ""
}

func (f *Findings) checkTools(vm machine.VM, mode Mode) {
	const cause = "VMware Tools is not running, so the guest cannot be shut down cleanly."
	switch {
	case vm.Power != machine.PoweredOn || vm.ToolsRunning:
	case mode.Warm:
		f.add(Blocker, api.CodeToolsNotRunning, cause, "A warm import needs Tools: start it, or import cold.")
	case mode.ForceStop:
		f.add(Warning, api.CodeToolsNotRunning, cause, "It will be powered off, and may lose unwritten data.")
	default:
		f.add(Blocker, api.CodeToolsNotRunning, cause, "Start Tools, shut the guest down yourself, or allow a forced stop with --force-stop-after (forceStopAfter).")
	}
}

// CheckSnapshotable refuses a VM of which vSphere takes no snapshot because of a disk that is left out. Any other such disk is refused by CheckVM.
func CheckSnapshotable(vm machine.VM, otherwise string) *api.Error {
	for _, disk := range vm.LeftOut {
		if disk.Shared {
			return api.Errorf(api.CodeDiskUnsupported, "Disk %s is left out, but it is shared, and vSphere may then refuse a snapshot of the VM. Detach it, or %s.", diskName(disk), otherwise)
		}
	}
	return nil
}

func (f *Findings) checkWarm(vm machine.VM, mode Mode) {
	if refusal := CheckSnapshotable(vm, "import cold"); refusal != nil {
		f.Blockers = append(f.Blockers, refusal)
	}
	if !vm.ChangeTracking && !mode.TurnsTrackingOn {
		f.add(Blocker, api.CodeChangeTrackingOff, "A warm import needs changed block tracking, which is off.", "Set ctkEnabled to TRUE on the VM and its disks, use --engine mover, which does that itself, or import cold.")
	}
	if theirs := vm.Snapshots - vm.RehearsalSnapshots - mode.OwnSnapshots; theirs > 0 {
		f.add(Blocker, api.CodeSnapshotsPresent, fmt.Sprintf("A warm import needs a VM without snapshots, and this one has %d.", theirs),
			"vmferry never deletes them: remove them in vCenter, or import cold.")
	}
}

func mixedBuses(disks []machine.Disk) bool {
	for _, disk := range disks {
		if disk.Bus != disks[0].Bus {
			return true
		}
	}
	return false
}
