package record

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatFormat1LeftToBeInferred(t *testing.T) {
	type spelledOut struct {
		stage            Stage
		engine           string
		inPlace, hookRan bool
	}
	for fields, want := range map[string]spelledOut{
		`"active":"source"`:                            {Copying, "forklift", false, false},
		`"transfer":{"engine":"direct"}`:               {Copying, "direct", true, false},
		`"transfer":{"engine":"direct","files":"abc"}`: {Copying, "upload", true, false},
		`"volumes":[{"disk":"db-0"}]`:                  {Copied, "forklift", false, false},
		`"volumes":[{"disk":"db-0"}],"committedAt":"2027-03-06T22:00:00Z","active":"source"`: {Committed, "forklift", false, false},
		`"timeline":[{"what":"beforeShutdown hook drain started"}]`:                          {Copying, "forklift", false, true},
		`"timeline":[{"what":"afterStart hook dns started"}]`:                                {Copying, "forklift", false, false},
	} {
		var r Record
		require.NoError(t, json.Unmarshal([]byte(`{"formatVersion":1,"target":{"namespace":"tenant-a"},`+fields+`}`), &r))
		r.migrate()
		assert.Equal(t, want, spelledOut{r.Stage, r.Transfer.EngineName(), r.Transfer.InPlace, r.ShutdownHookRan}, fields)
		for _, volume := range r.Volumes {
			assert.Equal(t, "tenant-a", volume.Namespace)
		}
	}
}
