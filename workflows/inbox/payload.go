package inbox

import (
	"encoding/json"
	"fmt"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/payload"
)

// Read decodes and validates an input or a signal's payload. The SDK is not left to, so that a mistake gets a code and a clear message.
func Read[T interface{ Validate() *api.Error }](document json.RawMessage) (T, *api.Error) {
	var value, none T
	//workflowcheck:ignore encoding/json only caches what it learns of types
	failure := payload.Decode(document, &value)
	if failure == nil {
		failure = value.Validate()
	}
	if failure != nil {
		return none, failure
	}
	return value, nil
}

// Attribution is " by alice (CHG-1): reason", with whichever parts are given.
func Attribution(d api.Decision) (words string) {
	if d.By != "" {
		words += " by " + d.By
	}
	if d.Ticket != "" {
		words += fmt.Sprintf(" (%s)", d.Ticket)
	}
	if d.Reason != "" {
		words += ": " + d.Reason
	}
	return words
}
