package status

import (
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
)

// Attributes are the search attributes of a workflow that do not change.
type Attributes struct {
	// Registered is true if the Temporal namespace has vmferry's attributes. Setting one that it lacks would fail the workflow task for ever.
	Registered        bool
	Source, Namespace string
}

// Publish sets the attributes that are not empty.
func (a Attributes) Publish(ctx workflow.Context, phase api.Phase, wave string) {
	if !a.Registered {
		return
	}
	var updates []temporal.SearchAttributeUpdate
	set := func(name, value string) {
		if value != "" {
			updates = append(updates, temporal.NewSearchAttributeKeyKeyword(name).ValueSet(value))
		}
	}
	set(api.AttributePhase, string(phase))
	set(api.AttributeSource, a.Source)
	set(api.AttributeNamespace, a.Namespace)
	set(api.AttributeWave, wave)
	err := workflow.UpsertTypedSearchAttributes(ctx, updates...)
	if err != nil {
		workflow.GetLogger(ctx).Warn("Search attributes were not published", "error", err)
	}
}
