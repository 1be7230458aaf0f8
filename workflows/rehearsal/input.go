package rehearsal

import (
	"encoding/json"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
	"github.com/vmferry/vmferry/workflows/inbox"
)

// readInput reads a wave in the input as Wave reads its own, with that one's limit and messages.
func readInput(input json.RawMessage) (in api.RehearsalInput, failure *api.Error) {
	var fields map[string]json.RawMessage
	//workflowcheck:ignore encoding/json only caches what it learns of types
	err := json.Unmarshal(input, &fields)
	if err != nil || fields["wave"] == nil || string(fields["wave"]) == "null" {
		return inbox.Read[api.RehearsalInput](input)
	}
	//workflowcheck:ignore it only reads its argument and the rules of time zones: see docs/contributing/compatibility.md
	file, problems := wavefile.Read(fields["wave"])
	if problems != nil {
		return in, wavefile.Refusal(problems)
	}
	fields["wave"] = json.RawMessage("{}")
	//workflowcheck:ignore it sorts the keys
	rest, _ := json.Marshal(fields) // it was read from JSON
	in, failure = inbox.Read[api.RehearsalInput](rest)
	in.Wave = &file.Wave
	return in, failure
}
