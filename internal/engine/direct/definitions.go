package direct

import (
	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

// CopyDisks is the engine's own activity. Its name and JSON are stored in histories.
var CopyDisks = activities.Definition[activities.Ref, Sent]{Name: "CopyDisks"}

// Sent is the result of CopyDisks.
type Sent struct {
	Progress  *api.Progress  `json:"progress"`
	Checksums []api.Checksum `json:"checksums"`
}
