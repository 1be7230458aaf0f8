package api

import (
	"bytes"
	"encoding/json"
	"reflect"
	"time"
)

// WaveAPIVersion is the format of a wave.
const WaveAPIVersion = "vmferry.io/v1"

// The limit and the defaults of a wave.
const (
	// MaxWaveVMs keeps a wave's history far below Temporal's limits.
	MaxWaveVMs            = 500
	DefaultMaxConcurrent  = 20
	DefaultRollbackMargin = 10 * time.Minute
)

// Wave is a wave file, and the input of WorkflowWave.
type Wave struct {
	APIVersion string `json:"apiVersion"`
	// Name is the wave's workflow id, unless it is given another.
	Name   string `json:"name"`
	Source string `json:"source"`
	// ExpectVCenter refuses a source that is another one.
	ExpectVCenter ExpectedVCenter `json:"vcenter,omitzero"`
	Defaults      WaveOptions     `json:"defaults,omitzero"`
	// Cutover is CutoverApproval (the default), CutoverAuto or a time.
	Cutover string `json:"cutover,omitempty"`
	// MaxConcurrent bounds the imports that copy or cut over at once.
	MaxConcurrent int `json:"maxConcurrent,omitempty"`
	// FailureBudget is how many failures are tolerated. One more stops admissions. Nil tolerates all.
	FailureBudget *int `json:"failureBudget,omitempty"`
	// Paused admits nothing until SignalResume.
	Paused bool `json:"paused,omitempty"`
	// Batch, if set, takes only the next so many VMs that are not yet imported.
	Batch int `json:"batch,omitempty"`
	// RollbackMargin is the time that a cutover must leave in its window for going back.
	RollbackMargin Duration `json:"rollbackMargin,omitempty"`
	// DiskMiBPerSecond replaces the measured and the default rate at which one disk is copied.
	DiskMiBPerSecond int `json:"diskMiBPerSecond,omitempty"`
	// Notify names the webhooks to tell of the wave's events, and of those of its imports.
	Notify []string `json:"notify,omitempty"`
	// TimeZone serves the windows and freezes that name none.
	TimeZone string `json:"timeZone,omitempty"`
	// Windows are when a source may be shut down. With none, that is any time outside a freeze.
	Windows []Window `json:"windows,omitempty"`
	Freezes []Freeze `json:"freezes,omitempty"`
	Apps    []App    `json:"apps,omitempty"`
	// VMs move each on its own.
	VMs []WaveVM `json:"vms,omitempty"`
}

// Window recurs if it has Start, and happens once if it has From.
type Window struct {
	// Days are those on which it opens: Sat, Saturday or Mon-Fri. None means every day.
	Days []string `json:"days,omitempty"`
	// Start and End are times on the clock, such as 22:00.
	Start string `json:"start,omitempty"`
	End   string `json:"end,omitempty"`
	// From and To are dates, with or without a time. A date in To includes its whole day.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Duration is elapsed time, in place of End or To.
	Duration Duration `json:"duration,omitempty"`
	TimeZone string   `json:"timeZone,omitempty"`
}

// Freeze is a time in which no source may be down, whatever the windows say.
type Freeze struct {
	// From and To are as for a Window. To may be left out for a freeze of one day.
	From     string `json:"from"`
	To       string `json:"to,omitempty"`
	TimeZone string `json:"timeZone,omitempty"`
}

// App is VMs that move as one.
type App struct {
	Name string `json:"name"`
	// After names the apps that must have moved before this one is stopped. One of an earlier wave is written WAVE/APP.
	After    []string    `json:"after,omitempty"`
	Defaults WaveOptions `json:"defaults,omitzero"`
	// Hooks run once for the whole app. Those in Defaults run for each VM.
	Hooks Hooks `json:"hooks,omitzero"`
	// Tiers start in this order, and stop in reverse.
	Tiers [][]WaveVM `json:"tiers"`
}

// WaveVM is a VM of a wave. In JSON it is an object, or just the VM's name.
type WaveVM struct {
	// VM is an id (vm-42), a name or an inventory path.
	VM string `json:"vm"`
	// Expect refuses a VM that is another one.
	Expect ExpectedVM `json:"expect,omitzero"`
	WaveOptions
}

// MarshalJSON writes a VM with no options as its name.
func (v WaveVM) MarshalJSON() ([]byte, error) {
	type object WaveVM
	if v.Expect == (ExpectedVM{}) && reflect.ValueOf(v.WaveOptions).IsZero() {
		return json.Marshal(v.VM)
	}
	return json.Marshal(object(v))
}

// UnmarshalJSON reads either form.
func (v *WaveVM) UnmarshalJSON(data []byte) error {
	type object WaveVM
	if *v = (WaveVM{}); bytes.HasPrefix(data, []byte(`"`)) {
		return json.Unmarshal(data, &v.VM)
	}
	return json.Unmarshal(data, (*object)(v))
}

// WaveOptions are the fields of an ImportInput, each of which may be left to the level above.
type WaveOptions struct {
	Namespace       string            `json:"namespace,omitempty"`
	Name            string            `json:"name,omitempty"`
	DiskTag         string            `json:"diskTag,omitempty"`
	StorageClass    string            `json:"storageClass,omitempty"`
	Warm            *bool             `json:"warm,omitempty"`
	Engine          string            `json:"engine,omitempty"`
	Proof           string            `json:"proof,omitempty"`
	Cutover         string            `json:"cutover,omitempty"`
	NoStart         *bool             `json:"noStart,omitempty"`
	ForceStopAfter  Duration          `json:"forceStopAfter,omitempty"`
	InstanceType    string            `json:"instanceType,omitempty"`
	InstanceProfile string            `json:"instanceProfile,omitempty"`
	DiskBus         string            `json:"diskBus,omitempty"`
	Networks        map[string]string `json:"networks,omitempty"`
	Storage         map[string]string `json:"storage,omitempty"`
	// LeaveOutDisks take the place of those of the level above, as Checks do.
	LeaveOutDisks []string `json:"leaveOutDisks,omitzero"`
	// Checks that are empty and not nil take back those of the level above.
	Checks          []Check `json:"checks,omitzero"`
	OnVerifyFailure string  `json:"onVerifyFailure,omitempty"`
	Fence           string  `json:"fence,omitempty"`
	Adapt           string  `json:"adapt,omitempty"`
	// RequireRehearsal is the greatest age of the passed rehearsal that each VM needs before its source is stopped.
	RequireRehearsal Duration `json:"requireRehearsal,omitempty"`
	// Hooks and Notify take the place of those of the level above, as Checks do.
	Hooks  *Hooks   `json:"hooks,omitempty"`
	Notify []string `json:"notify,omitzero"`
}
