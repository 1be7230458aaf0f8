package activities

import "github.com/vmferry/vmferry/api"

// HooksInput is the argument of RunHooks.
type HooksInput struct {
	Ref
	Point api.HookPoint `json:"point"`
	// Try tells the import's tries at a cutover apart.
	Try int `json:"turn,omitempty"`
	// OfApp runs the app's hooks in place of the VM's. Every member asks for them, and all get the same Jobs.
	OfApp bool `json:"ofApp,omitempty"`
}

// DeliveryInput is the argument of Deliver.
type DeliveryInput struct {
	Webhook string    `json:"webhook"`
	Event   api.Event `json:"event"`
}
