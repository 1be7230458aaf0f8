package machine

// Quarantine is what it takes to put a VM in quarantine, and to take it out again.
type Quarantine struct {
	// Name is the VM's name in quarantine, and FormerName the one that it had. Both are escaped as vCenter has them.
	Name       string `json:"name"`
	FormerName string `json:"formerName"`
	// Adapters is Fence.Adapters in a quarantine that the first release made. Today a quarantine has a Fence beside it.
	Adapters []int32 `json:"adapters,omitempty"`
}
