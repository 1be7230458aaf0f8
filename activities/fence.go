package activities

// NotFenced starts the warning of an import whose fence could not be set.
const NotFenced = "The source is NOT fenced, so it may join the network if it is started. "

// Fenced is the result of FenceSource.
type Fenced struct {
	// Set is true when the fence is in place. Neither it nor Failure is set for a source that is gone.
	Set bool `json:"set,omitempty"`
	// Failure says why the fence could not be set.
	Failure string `json:"failure,omitempty"`
}
