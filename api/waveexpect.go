package api

// ExpectedVM says which VM a wave means, since an id means another in each vCenter. What is left out is not compared.
type ExpectedVM struct {
	// Name is the VM's in vCenter.
	Name string `json:"name,omitempty"`
	// UUID is its instance UUID or its BIOS UUID.
	UUID string `json:"uuid,omitempty"`
}

// ExpectedVCenter says which vCenter a wave's source must be.
type ExpectedVCenter struct {
	// Server is its host name or address. It is compared only where UUIDs do not settle the matter.
	Server string `json:"server,omitempty"`
	// UUID is its instance UUID.
	UUID string `json:"uuid,omitempty"`
}
