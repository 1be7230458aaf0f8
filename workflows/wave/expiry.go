package wave

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/internal/rules/consent"
	"github.com/vmferry/vmferry/internal/view/present"
)

// expireApprovals gives approvals the default expiry where no window bounds them, and drops those that have reached it.
// A VM whose source is off then goes on, since it needed none.
func (v *wave) expireApprovals(ctx workflow.Context) {
	if v.calendar.HasWindows() {
		return
	}
	expired := 0
	for _, m := range v.imports {
		if !m.ended && consent.LacksExpiry(m.approval) && v.approvalsExpire.Applies(ctx) {
			m.approval = consent.WithDefaultExpiry(*m.approval)
		}
		if at := m.defaultExpiry(); !at.IsZero() && !workflow.Now(ctx).Before(at) {
			m.approval = nil
			if m.needsApproval {
				expired++
			}
		}
	}
	if expired > 0 {
		v.Notice(ctx, "The approval of %s expired before the cutover could begin. Approve again, with a longer expires if need be.", present.Count(expired, "VM", "VMs"))
	}
}

// defaultExpiry is zero once the cutover is admitted, because the import then keeps the time.
func (m *waveImport) defaultExpiry() time.Time {
	if m.ended || m.group.cutover != nil || m.approval == nil || !m.approval.ExpiresByDefault {
		return time.Time{}
	}
	return m.approval.Expires
}

// nextExpiry is when expireApprovals next has something to drop, or zero.
func (v *wave) nextExpiry() (at time.Time) {
	for _, m := range v.imports {
		at = consent.Earliest(at, m.defaultExpiry())
	}
	return at
}
