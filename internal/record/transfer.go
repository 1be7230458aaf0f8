package record

import (
	"cmp"

	"github.com/vmferry/vmferry/api"
)

// Transfer is how an import's disks are copied.
type Transfer struct {
	Engine    string         `json:"engine,omitempty"`
	Reason    string         `json:"reason,omitempty"`
	Checksums []api.Checksum `json:"checksums,omitempty"`
}

// EngineName is the engine. A record that names none uses Forklift.
func (t Transfer) EngineName() string { return cmp.Or(t.Engine, api.EngineForklift) }
