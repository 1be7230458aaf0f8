package vmimport

import (
	"encoding/json"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/consent"
	"github.com/vmferry/vmferry/workflows/membership"
)

// carried is what an import takes into its next run when it continues as new, beside its transfer's state.
// Its JSON is stored in histories.
type carried struct {
	Input             api.ImportInput  `json:"input"`
	Ref               activities.Ref   `json:"ref"`
	Status            api.ImportStatus `json:"status"`
	NeedsApproval     bool             `json:"running,omitempty"`
	Withdrawn         bool             `json:"withdrawn,omitempty"`
	SlotRequests      int              `json:"turn,omitempty"`
	ApprovalAnnounced bool             `json:"asked,omitempty"`
	// Member is set if the import is in a wave, and App if it moves with other VMs.
	Member *membership.Member     `json:"member,omitempty"`
	App    *activities.Membership `json:"app,omitempty"`
}

// continueAsNew is only for an import that waits before its cutover, and so holds no slots.
func (im *vmImport) continueAsNew(ctx workflow.Context, input json.RawMessage) error {
	terms := im.approvals.consent
	next := carried{
		Input: im.input, Ref: im.record.Ref, Status: im.tracker.ImportStatus, App: im.app.membership,
		NeedsApproval: terms.NeedsApproval, Withdrawn: terms.Withdrawn, SlotRequests: im.slots.Number, ApprovalAnnounced: im.approvals.announced,
	}
	if wave := im.approvals.wave; wave != nil {
		next.Member = &membership.Member{VM: wave.vm, Permit: terms.Permit, LastRequest: wave.lastRequest, Spent: terms.Spent, Setback: wave.setback}
	}
	saved, err := im.transfer.Save(next)
	if err != nil {
		return fmt.Errorf("save the import's state: %w", err)
	}
	return workflow.NewContinueAsNewError(ctx, api.WorkflowImportVM, input, saved)
}

func (im *vmImport) resume(saved json.RawMessage) error {
	var last carried
	//workflowcheck:ignore encoding/json only caches what it learns of types
	err := json.Unmarshal(saved, &last)
	if err != nil {
		return fmt.Errorf("read the state of the import's last run: %w", err)
	}
	im.input, im.saved, im.app.membership, im.slots.Number = last.Input, saved, last.App, last.SlotRequests
	im.record.Ref, im.record.Held = last.Ref, true
	im.tracker.ImportStatus = last.Status
	im.tracker.UseInput(last.Input)

	terms := consent.Consent{Approval: last.Status.Approval, NeedsApproval: last.NeedsApproval, Withdrawn: last.Withdrawn}
	if consent.LacksExpiry(terms.Approval) && terms.Approval.Reason == consent.InputReason(api.CutoverAuto, "the import") {
		// An older worker saved the approval of cutover auto with no mark that it never expires.
		terms.Approval.NoExpiry = true
	}
	if m := last.Member; m != nil {
		terms.InWave, terms.Permit, terms.Spent = true, m.Permit, m.Spent
		im.approvals.wave = &waveLink{vm: m.VM, lastRequest: m.LastRequest, setback: m.Setback}
	}
	im.approvals.set(terms)
	im.approvals.announced = last.ApprovalAnnounced
	return nil
}
