package api

import (
	"errors"
	"slices"
)

// Values of ImportInput.Cutover. A time, as ParseTime reads it, is a third.
const (
	CutoverApproval = "approval"
	CutoverAuto     = "auto"
)

// Values of ImportInput.OnVerifyFailure.
const (
	OnVerifyFailureHold     = "hold"
	OnVerifyFailureRollback = "rollback"
)

// Values of ImportInput.Engine.
const (
	// EngineForklift copies disks through Forklift and VDDK.
	EngineForklift = "forklift"
	// EngineDirect streams a stopped VM's disks from its ESXi host to CDI, and needs neither.
	EngineDirect = "direct"
	// EngineMover copies disks in Pods of vmferry's own, through nbdkit and VDDK or OpenVDDK. It needs no Forklift.
	EngineMover = "mover"
)

// The limits of a source that sets none. Forklift advises tuning ESXi above ten transfers a host.
const (
	DefaultMaxDisksPerHost      = 10
	DefaultMaxDisksPerDatastore = 20
)

// MaxNameLength is the longest name that Cozystack gives a VMInstance.
const MaxNameLength = 41

const (
	maxLabelLength = 63
	maxTextLength  = 1024
	maxListLength  = 32
)

// ImportInput says which VM to import, and how. It names a source and never
// carries a URL or a credential.
type ImportInput struct {
	Source string `json:"source"`
	// VM is an id (vm-42), a name or an inventory path.
	VM        string `json:"vm"`
	Namespace string `json:"namespace"`
	// Name of the VMInstance. By default it is made from the VM's name.
	Name string `json:"name,omitempty"`
	// DiskTag goes into the names of the VMDisks, as in NAME-TAG-disk-0, so that those of an earlier import can stay.
	DiskTag string `json:"diskTag,omitempty"`
	// LeaveOutDisks names disks that are not to be copied, each by its label (Hard disk 2), slot (scsi0:1) or file.
	// vmferry never destroys the source of such an import.
	LeaveOutDisks []string `json:"leaveOutDisks,omitempty"`
	// StorageClass is for the disks that Storage does not cover. Without it the source's map decides, and then the cluster's default.
	StorageClass string `json:"storageClass,omitempty"`
	// Warm copies the disks while the source runs.
	Warm   bool   `json:"warm,omitempty"`
	Engine string `json:"engine,omitempty"`
	// Proof is ProofBeforeShutdown (the default) or ProofFull. Only EngineMover gives either.
	Proof string `json:"proof,omitempty"`
	// Cutover is CutoverApproval (the default), CutoverAuto or a time.
	Cutover string `json:"cutover,omitempty"`
	// NoStart leaves the target halted.
	NoStart bool `json:"noStart,omitempty"`
	// ForceStopAfter powers off a guest that has not stopped after this long.
	ForceStopAfter  Duration `json:"forceStopAfter,omitempty"`
	InstanceType    string   `json:"instanceType,omitempty"`
	InstanceProfile string   `json:"instanceProfile,omitempty"`
	// DiskBus is sata, virtio or scsi. By default it is virtio for a guest that is found to have the drivers, and otherwise sata.
	DiskBus string `json:"diskBus,omitempty"`
	// Networks maps a source network's name or id, or MapAny, to a network of the namespace, NetworkPod or NetworkNone.
	Networks map[string]string `json:"networks,omitempty"`
	// Storage maps a datastore's name or id, or MapAny, to the storage class of the disks that are on it.
	Storage map[string]string `json:"storage,omitempty"`
	// Inherited has a wave's maps that give way to Networks and Storage and could not be merged into them, the nearest first.
	Inherited []Maps `json:"inherited,omitempty"`
	// Adapt is AdaptAuto (the default), AdaptNone or AdaptVirtV2V.
	Adapt string `json:"adapt,omitempty"`
	// Checks is CheckBoot by default.
	Checks []Check `json:"checks,omitempty"`
	// RequireRehearsal refuses the cutover unless the VM, as it is then, has passed a rehearsal no longer ago than this.
	RequireRehearsal Duration `json:"requireRehearsal,omitempty"`
	// OnVerifyFailure is OnVerifyFailureHold (the default) or OnVerifyFailureRollback.
	OnVerifyFailure string `json:"onVerifyFailure,omitempty"`
	// Fence is FenceDisconnect (the default) or FenceNone.
	Fence string `json:"fence,omitempty"`
	Hooks Hooks  `json:"hooks,omitzero"`
	// Notify names the webhooks to tell of the import's events.
	Notify []string `json:"notify,omitempty"`
}

// Validate reports every problem that can be seen without a server.
func (in ImportInput) Validate() *Error { return joinProblems(in.problems()) }

// Problems is Validate with the problems apart. The path of each is a field's name.
func (in ImportInput) Problems() (problems []Problem) {
	for _, err := range in.problems() {
		if fault, ok := errors.AsType[*fieldError](err); ok {
			problems = append(problems, Problem{Path: fault.field, Code: CodeInvalidInput, Message: fault.Error() + "."})
		}
	}
	return problems
}

func (in ImportInput) problems() []error {
	if len(in.Checks) > maxListLength {
		return []error{faultIn("checks", "an import takes at most %d checks", maxListLength)}
	}
	problems := append(VMRef{Source: in.Source, VM: in.VM}.problems(),
		required("namespace", in.Namespace),
		label.validate("namespace", in.Namespace),
		instanceName.validate("name", in.Name),
		label.validate("diskTag", in.DiskTag),
		subdomain.validate("storageClass", in.StorageClass),
		subdomain.validate("instanceType", in.InstanceType),
		subdomain.validate("instanceProfile", in.InstanceProfile),
		oneOf("engine", in.Engine, EngineForklift, EngineDirect, EngineMover),
		oneOf("proof", in.Proof, ProofBeforeShutdown, ProofFull),
		oneOf("diskBus", in.DiskBus, "sata", "virtio", "scsi"),
		oneOf("onVerifyFailure", in.OnVerifyFailure, OnVerifyFailureHold, OnVerifyFailureRollback),
		oneOf("adapt", in.Adapt, AdaptAuto, AdaptNone, AdaptVirtV2V),
		oneOf("fence", in.Fence, FenceDisconnect, FenceNone),
		in.ForceStopAfter.validate("forceStopAfter"),
		in.RequireRehearsal.validate("requireRehearsal"),
		cutoverProblem(in.Cutover),
	)
	problems = slices.Concat(problems, in.mapProblems(), in.leaveOutProblems())
	problems = slices.Concat(problems, checkProblems(in.Checks), names("hooks", in.Hooks.All()), names("notify", in.Notify))
	if in.Warm && in.Engine == EngineDirect {
		problems = append(problems, faultIn("engine", "engine direct copies only a stopped VM: turn warm off, or use engine mover or forklift"))
	}
	if in.Proof != "" && (in.Engine == EngineDirect || in.Engine == EngineForklift) {
		problems = append(problems, faultIn("proof", "engine %s does not compare its copy with the source: leave out proof, or use engine mover", in.Engine))
	}
	if in.NoStart && len(in.NamedChecks()) > 0 {
		problems = append(problems, faultIn("checks", "checks need a started target: remove them, or noStart"))
	}
	return problems
}

func (in ImportInput) leaveOutProblems() (problems []error) {
	const field = "leaveOutDisks"
	if len(in.LeaveOutDisks) > maxListLength {
		return []error{faultIn(field, "an import leaves out at most %d disks", maxListLength)}
	}
	for _, disk := range in.LeaveOutDisks {
		problems = append(problems, required(field, disk), bounded(field, disk))
	}
	if len(in.LeaveOutDisks) > 0 && in.Engine == EngineForklift {
		problems = append(problems, faultIn(field, "engine forklift copies every disk: use engine mover or direct to leave one out"))
	}
	return problems
}

func cutoverProblem(cutover string) error {
	if oneOf("cutover", cutover, CutoverApproval, CutoverAuto) == nil {
		return nil
	}
	if _, err := ParseTime(cutover); err != nil {
		return faultIn("cutover", "cutover must be approval, auto or a time, and %v", err)
	}
	return nil
}
