package forklift

import (
	"cmp"
	"strings"
	"time"

	"github.com/vmferry/vmferry/api"
)

type migrationStatus struct {
	status
	Started time.Time  `json:"started"`
	VMs     []vmStatus `json:"vms"`
}

type vmStatus struct {
	Phase   string    `json:"phase"`
	Started time.Time `json:"started"`
	Error   struct {
		Phase   string   `json:"phase"`
		Reasons []string `json:"reasons"`
	} `json:"error"`
	Pipeline []step      `json:"pipeline"`
	Warm     *warmStatus `json:"warm"`
}

type step struct {
	Name  string `json:"name"`
	Phase string `json:"phase"`
	// Progress is in MiB, although Forklift annotates it "MB".
	Progress struct {
		Completed int64 `json:"completed"`
		Total     int64 `json:"total"`
	} `json:"progress"`
	Tasks []step `json:"tasks"`
}

func (s step) progress() api.Progress {
	p := api.Progress{Bytes: s.Progress.Completed << 20, TotalBytes: s.Progress.Total << 20}
	if p.TotalBytes > 0 {
		p.Percent = int(min(100, s.Progress.Completed*100/s.Progress.Total))
	}
	return p
}

type warmStatus struct {
	NextPrecopyAt time.Time `json:"nextPrecopyAt"`
	Successes     int       `json:"successes"`
	Precopies     []struct {
		Start time.Time `json:"start"`
		End   time.Time `json:"end"`
	} `json:"precopies"`
}

// State is where a Migration stands.
type State string

// The states. The last three come from the Migration's conditions and from
// nothing else: a VM's phase is Completed after a failure or a cancel too.
const (
	Absent State = "Absent"
	// Blocked is waiting for its Plan, or for Forklift's controller.
	Blocked State = "Blocked"
	// Queued is held back by Forklift's limit of disks for each host.
	Queued    State = "Queued"
	Running   State = "Running"
	Paused    State = "Paused"
	Succeeded State = "Succeeded"
	Failed    State = "Failed"
	Canceled  State = "Canceled"
)

func (s State) ended() bool { return s == Succeeded || s == Failed || s == Canceled }

// Transfer is what a Migration says of its copy.
type Transfer struct {
	UID   string
	plan  string
	State State
	// Phase is Forklift's name for the step under way.
	Phase string
	// Reason says why the Migration failed.
	Reason   string
	Progress api.Progress
	Disks    []api.Progress
	// Suspect marks a step that reads Completed with bytes missing, which is all
	// that Forklift shows of a failed DataVolume.
	Suspect bool
	// Resting is true between a warm copy's refreshes, whether it is Paused or Blocked.
	Resting bool
	// Copies counts a warm Migration's finished copies. The last one ran from LastStart to LastEnd.
	Copies                     int
	LastStart, LastEnd, NextAt time.Time
}

func (m *migration) transfer() Transfer {
	var vm vmStatus
	if len(m.Status.VMs) > 0 {
		vm = m.Status.VMs[0]
	}
	t := Transfer{UID: string(m.UID), plan: m.Spec.Plan.Name, Phase: vm.Phase, Resting: vm.Phase == "CopyingPaused" && m.Spec.Cutover == ""}
	switch {
	case m.Status.has("Failed"):
		t.State, t.Reason = Failed, cmp.Or(strings.Join(vm.Error.Reasons, "; "), "it gave no reason")
	case m.Status.has("Canceled"):
		t.State = Canceled
	case m.Status.has("Succeeded"):
		t.State = Succeeded
	case !m.Status.has("Running"):
		t.State = Blocked
	case vm.Started.IsZero():
		t.State = Queued
	case t.Resting:
		t.State = Paused
	default:
		t.State = Running
	}
	copying := "DiskTransfer"
	if m.Spec.Cutover != "" {
		copying = "Cutover"
	}
	for _, s := range vm.Pipeline {
		if s.Name == copying {
			t.Progress = s.progress()
			t.Suspect = s.Phase == "Completed" && s.Progress.Completed < s.Progress.Total
			for _, task := range s.Tasks {
				t.Disks = append(t.Disks, task.progress())
			}
		}
	}
	if vm.Warm != nil {
		t.Copies, t.NextAt = vm.Warm.Successes, vm.Warm.NextPrecopyAt
		for _, precopy := range vm.Warm.Precopies {
			if !precopy.End.IsZero() {
				t.LastStart, t.LastEnd = precopy.Start, precopy.End
			}
		}
	}
	return t
}
