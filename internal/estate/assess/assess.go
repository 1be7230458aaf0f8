// Package assess gives each VM of an estate a verdict, a target name and its findings.
package assess

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/naming"
	"github.com/vmferry/vmferry/internal/rules/readiness"
)

// Verdict says how a VM can be imported.
type Verdict string

// The verdicts.
const (
	Ready    Verdict = "ready"
	ColdOnly Verdict = "cold-only"
	Blocked  Verdict = "blocked"
	Unknown  Verdict = "unknown"
	// Unsupported can be copied, but its guest is not expected to run on the target.
	Unsupported Verdict = "unsupported"
)

// Assessment is the document that `vmferry assess -o json` prints.
type Assessment struct {
	Totals Totals `json:"totals"`
	VMs    []VM   `json:"vms"`
	// Notes say what was skipped, assumed or beyond the survey's sight.
	Notes []string `json:"notes"`
	// Checklist is what no survey of VMs can show, for a person to check.
	Checklist []string `json:"checklist"`
	// Others are the templates, the VMs that have moved, and those that the filter left out. They have no verdict.
	Others []VM `json:"-"`
}

// Totals adds up the VMs, whatever their verdict.
type Totals struct {
	VMs        int   `json:"vms"`
	CPUs       int   `json:"cpus"`
	MemoryMiB  int64 `json:"memoryMiB"`
	StorageMiB int64 `json:"storageMiB"`
	// TransitMiB is the most storage that copying them all at once would take in the staging namespace.
	TransitMiB  int64 `json:"transitMiB"`
	Ready       int   `json:"ready"`
	ColdOnly    int   `json:"coldOnly"`
	Blocked     int   `json:"blocked"`
	Unknown     int   `json:"unknown"`
	Unsupported int   `json:"unsupported"`
	// Templates counts those that were left out.
	Templates int `json:"templates"`
}

// VM is one VM's assessment. What the survey did not say is left out of its JSON.
type VM struct {
	Name       string              `json:"name"`
	ID         string              `json:"id,omitempty"`
	Verdict    Verdict             `json:"verdict"`
	TargetName string              `json:"targetName"`
	Findings   []readiness.Finding `json:"findings"`
	Power      machine.Power       `json:"power,omitempty"`
	CPUs       int                 `json:"cpus,omitempty"`
	MemoryMiB  int64               `json:"memoryMiB,omitempty"`
	StorageMiB int64               `json:"storageMiB,omitempty"`
	TransitMiB int64               `json:"transitMiB,omitempty"`
	OS         string              `json:"os,omitempty"`
	VCenter    string              `json:"vcenter,omitempty"`
	Datacenter string              `json:"datacenter,omitempty"`
	Cluster    string              `json:"cluster,omitempty"`
	Host       string              `json:"host,omitempty"`
	Folder     string              `json:"folder,omitempty"`
	Annotation string              `json:"annotation,omitempty"`
	Adapters   []Adapter           `json:"adapters,omitempty"`
	// Adapting is what the guest may need, to work on the target's hardware.
	Adapting []string `json:"adapting,omitempty"`
	// Unknown lists what the export does not say.
	Unknown []machine.Fact    `json:"unknown,omitempty"`
	Source  *machine.Surveyed `json:"-"`
	// Check is a worker's preflight of it, if there was one.
	Check *api.ImportCheck `json:"-"`

	// judgedBy is kept for LeavingOut.
	judgedBy *Options
}

// Options says what to assess, and for which kind of import.
type Options struct {
	Filter Filter
	readiness.Intent
	// Live is nil unless the estate is that of a source.
	Live *Live
	// Moved has the ids of VMs that have been imported, and so get no verdict.
	Moved map[string]bool
}

// Assess judges the VMs that pass the filter, and fails only if none does.
// The result does not depend on the order of the estate's VMs.
func Assess(estate machine.Estate, options Options) (Assessment, error) {
	var a Assessment
	keep, err := options.Filter.compile(estate.VMs)
	if err != nil {
		return a, err
	}
	all, moved := named(estate.VMs), 0
	a.VMs = all[:0]
	for _, vm := range all {
		switch kept := keep(vm.Source); {
		case !kept:
			a.Others = append(a.Others, vm)
		case vm.Source.Template:
			a.Others = append(a.Others, vm)
			a.Totals.Templates++
		case options.Moved[vm.ID]:
			a.Others = append(a.Others, vm)
			moved++
		default:
			vm.judge(&options)
			a.VMs = append(a.VMs, vm)
			a.Totals.add(vm)
		}
	}
	if a.Totals.VMs+a.Totals.Templates+moved == 0 && len(estate.VMs) > 0 {
		return a, errNoneMatchAll
	}
	a.Notes = append([]string{}, slices.Concat(estate.Notes, options.Filter.blindSpots(estate.VMs), gaps(a.VMs))...)
	if moved > 0 {
		a.Notes = append(a.Notes, fmt.Sprintf("VMs that have been imported already are left out: %d.", moved))
	}
	a.Checklist = checklist(a.VMs, options.Engine)
	return a, nil
}

func (vm *VM) judge(options *Options) {
	source := vm.Source
	vm.StorageMiB, vm.TransitMiB = mib(source.Bytes()), mib(readiness.TransitBytes(source.Bytes(), options.Engine))
	vm.judgedBy, vm.Findings = options, append([]readiness.Finding{}, readiness.Survey(*source, options.Intent)...)
	if options.Live != nil {
		options.Live.judge(vm)
	}
	vm.Verdict, vm.Adapters, vm.Adapting = verdict(vm.Findings), adapters(source.NICs), readiness.Adapting(*source)
}

// LeavingOut judges a VM that has a verdict again, without some of its disks.
func (vm VM) LeavingOut(disks []string) (_ VM, err error) {
	source := *vm.Source
	if source.VM, err = source.LeavingOut(disks); err != nil {
		return vm, err
	}
	vm.Source = &source
	vm.judge(vm.judgedBy)
	return vm, nil
}

// named sorts the VMs and gives each the name that an import of it would choose.
func named(estate []machine.Surveyed) []VM {
	sources := make([]*machine.Surveyed, len(estate))
	for i := range estate {
		sources[i] = &estate[i]
	}
	slices.SortStableFunc(sources, func(a, b *machine.Surveyed) int {
		if a.Name != b.Name {
			return strings.Compare(a.Name, b.Name)
		}
		return cmp.Or(strings.Compare(a.VCenter, b.VCenter), strings.Compare(a.Path, b.Path), strings.Compare(a.ID, b.ID), strings.Compare(a.InstanceUUID, b.InstanceUUID))
	})
	entries, uses := make([]machine.Entry, len(sources)), make(map[string]int, len(sources))
	for i, s := range sources {
		// An export may have no ids, or the same id from two vCenters.
		key := cmp.Or(s.ID, s.InstanceUUID, s.Path)
		if uses[key]++; uses[key] > 1 {
			key = fmt.Sprint(key, "\x00", uses[key])
		}
		entries[i] = machine.Entry{ID: key, Name: s.Name}
	}
	targets := naming.Targets(entries)
	vms := make([]VM, len(sources))
	for i, s := range sources {
		vms[i] = VM{
			Name: s.Name, ID: s.ID, TargetName: targets[entries[i].ID], Power: s.Power, CPUs: s.CPUs, MemoryMiB: s.MemoryMiB,
			OS: s.OS, Annotation: s.Annotation,
			VCenter: s.VCenter, Datacenter: s.Datacenter, Cluster: s.Cluster, Host: s.Host, Folder: s.Folder, Unknown: s.Unknown, Source: s,
		}
	}
	return vms
}

func mib(bytes int64) int64 { return (bytes + 1<<20 - 1) >> 20 }

func verdict(findings []readiness.Finding) Verdict {
	has := func(severity readiness.Severity) bool {
		return slices.ContainsFunc(findings, func(f readiness.Finding) bool { return f.Severity == severity })
	}
	switch {
	case has(readiness.Blocker):
		return Blocked
	case slices.ContainsFunc(findings, func(f readiness.Finding) bool { return f.Code == readiness.CodeGuestUnsupported }):
		return Unsupported
	case slices.ContainsFunc(findings, func(f readiness.Finding) bool {
		// These leave even a cold import in doubt.
		return f.Severity == readiness.Unknown && f.Code != readiness.CodeWarmUnknown
	}):
		return Unknown
	case has(readiness.ColdOnly):
		return ColdOnly
	case has(readiness.Unknown):
		return Unknown
	}
	return Ready
}

func (t *Totals) add(vm VM) {
	t.VMs++
	t.CPUs += vm.CPUs
	t.MemoryMiB += vm.MemoryMiB
	t.StorageMiB += vm.StorageMiB
	t.TransitMiB += vm.TransitMiB
	switch vm.Verdict {
	case Ready:
		t.Ready++
	case ColdOnly:
		t.ColdOnly++
	case Blocked:
		t.Blocked++
	case Unknown:
		t.Unknown++
	case Unsupported:
		t.Unsupported++
	}
}

// Codes lists the VM's findings, each code once.
func (vm VM) Codes() (codes []string) {
	for _, f := range vm.Findings {
		if !slices.Contains(codes, string(f.Code)) {
			codes = append(codes, string(f.Code))
		}
	}
	return codes
}
