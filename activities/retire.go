package activities

import "github.com/vmferry/vmferry/api"

// RetireInput is the argument of the activities that retire a source.
type RetireInput struct {
	Ref
	Input api.RetireInput `json:"input"`
}

// Who is who asked for the retirement, and why.
func (in RetireInput) Who() api.Decision {
	return api.Decision{By: in.Input.By, Ticket: in.Input.Ticket, Reason: in.Input.Reason}
}
