package wave_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/vmferry/vmferry/api"
)

func TestApprovalIsAskedForOnlyWhenOneIsMissing(t *testing.T) {
	const apps = "notify: [chat]\napps: [{name: approvals, tiers: [[a]]}, {name: shop, after: [approvals], tiers: [[b]]}]"
	for cutover, want := range map[string]int{approved: 0, "": 1} {
		// App shop waits for "app approvals to move", which is not a wait for approval.
		e := newEstate(t, "2027-03-01 12:00", hourLong("a", "b"))
		e.signalAt("2027-03-02 12:00", api.SignalCutover, nil)
		e.run(cold+cutover+apps, api.PhaseSucceeded)
		assert.Equal(t, want, e.delivered[api.EventApprovalNeeded], cutover)
	}
}
