package api

// Values of ImportInput.Fence.
const (
	// FenceDisconnect keeps the source's adapters from connecting at power-on, and its host from starting it, once the target has started.
	FenceDisconnect = "disconnect"
	// FenceNone leaves the source's settings as they are.
	FenceNone = "none"
)
