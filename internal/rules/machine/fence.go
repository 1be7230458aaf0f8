package machine

import (
	"cmp"
	"slices"
)

// Fence is what has been turned off to keep a moved VM from joining the network, and so what it takes to undo that.
type Fence struct {
	// Import is the key of the import that the fence is for. It is empty where there is no fence.
	Import string `json:"import,omitempty"`
	// Adapters holds the device keys of the network adapters that connected at power-on.
	Adapters []int32 `json:"adapters,omitempty"`
	// Autostart is set if the VM's host started it at boot.
	Autostart *Autostart `json:"autostart,omitempty"`
}

// Autostart is a VM's entry in the list of those that its host starts at boot. vSphere writes -1 for any order, or the default delay.
type Autostart struct {
	Order            int32  `json:"order"`
	StartDelay       int32  `json:"startDelay"`
	WaitForHeartbeat string `json:"waitForHeartbeat"`
	StopDelay        int32  `json:"stopDelay"`
	StopAction       string `json:"stopAction"`
}

// Exists is false for the zero Fence.
func (f Fence) Exists() bool { return f.Import != "" }

// With returns the fence that covers both. Where they differ, f is taken to be the older and so to know how the VM was.
func (f Fence) With(other Fence) Fence {
	return Fence{
		Import: cmp.Or(f.Import, other.Import), Autostart: cmp.Or(f.Autostart, other.Autostart),
		Adapters: slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.Adapters, other.Adapters)))),
	}
}
