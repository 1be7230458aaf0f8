package consent_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/consent"
	_ "github.com/vmferry/vmferry/internal/testkit/seeded"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

var now = time.Date(2027, 3, 6, 22, 0, 0, 0, time.UTC)

func in(minutes int) time.Time { return now.Add(time.Duration(minutes) * time.Minute) }

func running(approval *api.Approval) consent.Consent {
	return consent.Consent{NeedsApproval: true, Approval: approval}
}

func member(task schedule.Task, c consent.Consent) consent.Consent {
	c.InWave, c.Permit.Task = true, task
	return c
}

func TestWhenAShutdownIsAllowed(t *testing.T) {
	for name, c := range map[string]struct {
		consent consent.Consent
		allowed bool
	}{
		"running, not approved":         {running(nil), false},
		"running, approved":             {running(&api.Approval{}), true},
		"approved for later":            {running(&api.Approval{At: in(1)}), false},
		"approved for this moment":      {running(&api.Approval{At: now}), true},
		"about to expire":               {running(&api.Approval{Expires: in(1)}), true},
		"expiring this moment":          {running(&api.Approval{Expires: now}), false},
		"off":                           {consent.Consent{}, true},
		"off, and approved for later":   {consent.Consent{Approval: &api.Approval{At: in(1)}}, false},
		"off, and the approval expired": {consent.Consent{Approval: &api.Approval{Expires: in(-1)}}, true},
		"off, and withdrawn":            {consent.Consent{Approval: &api.Approval{}}.Withdraw(), false},
		"in a wave, admitted":           {member(schedule.Cutover, running(&api.Approval{})), true},
		"in a wave, only to precopy":    {member(schedule.Precopy, running(&api.Approval{})), false},
		"in a wave, not approved":       {member(schedule.Cutover, running(nil)), false},
		"in a wave, off, not admitted":  {member("", consent.Consent{}), false},
		"in a wave, off, withdrawn":     {member(schedule.Cutover, consent.Consent{}).Withdraw(), false},
		"in a wave, permit returned":    {member(schedule.Cutover, consent.Consent{}).ReturnPermit(), false},
	} {
		assert.Equal(t, c.allowed, c.consent.Allows(now), name)
		tidied, _ := c.consent.DropExpired(now)
		assert.Equal(t, c.allowed, tidied.Allows(now), "%s: dropping an expired approval decides nothing", name)
	}
}

func TestAStandingApprovalIsNeverReplaced(t *testing.T) {
	standing := &api.Approval{At: in(10), Expires: in(60)}
	for name, c := range map[string]struct {
		given   api.Approval
		refused bool
	}{
		"the same":        {api.Approval{At: in(10), Expires: in(60)}, false},
		"a later end":     {api.Approval{At: in(10), Expires: in(61)}, false},
		"an earlier end":  {api.Approval{At: in(10), Expires: in(59)}, true},
		"no end":          {api.Approval{At: in(10)}, true},
		"an earlier time": {api.Approval{Expires: in(60)}, true},
	} {
		next, refusal := running(standing).Approve(c.given, now)
		assert.Equal(t, c.refused, refusal != nil, name)
		assert.Same(t, standing, next.Approval, name)
	}
	next, refusal := running(standing).Approve(api.Approval{By: "bob"}, in(60))
	require.Nil(t, refusal)
	assert.Equal(t, "bob", next.Approval.By, "one that has expired is")
}

func TestAPermitExpiresWhenItsCutoverNoLongerFits(t *testing.T) {
	for name, c := range map[string]struct {
		expires, lastStart time.Time
		measured           time.Duration
		want               time.Time
	}{
		"no window and no end":         {measured: time.Hour},
		"the window's last start":      {lastStart: in(60), want: in(60)},
		"the approval ends first":      {expires: in(5), lastStart: in(60), want: in(5)},
		"measured longer than guessed": {lastStart: in(60), measured: 30 * time.Minute, want: in(40)},
		"measured shorter":             {lastStart: in(60), measured: time.Minute, want: in(60)},
	} {
		given := &api.Approval{Expires: c.expires}
		permit := consent.Permit{Task: schedule.Cutover, Approval: given, LastStart: c.lastStart, Downtime: 10 * time.Minute}
		assert.Equal(t, c.want, member("", running(nil)).WithPermit(permit, c.measured).Expires(), name)
		assert.Equal(t, c.expires, given.Expires, "%s: the wave's approval is left as it was", name)
	}
}

func TestAnAppMustBeginSoonAndMayGoOnUntilItsWindowCloses(t *testing.T) {
	for name, c := range map[string]struct{ expires, lastStart, firstStopBy time.Time }{
		"no limits":               {},
		"the window gives grace":  {lastStart: in(60), firstStopBy: in(62)},
		"a person's end does not": {expires: in(30), lastStart: in(60), firstStopBy: in(30)},
	} {
		permit := consent.Permit{Task: schedule.Cutover, Approval: &api.Approval{Expires: c.expires}, LastStart: c.lastStart, Closes: in(120)}
		approval, firstStopBy := member("", running(nil)).WithPermit(permit, 0).ForApp()
		assert.Equal(t, []time.Time{in(120), c.firstStopBy}, []time.Time{approval.Expires, firstStopBy}, name)
	}
	approval, _ := member(schedule.Cutover, consent.Consent{}).ForApp()
	assert.Nil(t, approval, "an app whose sources are off gains no approval")
}

// Permits and reports cross on their way, so a wave may pass on an approval that the import has since spent or had withdrawn.
func TestOnlyAPermitSentAfterTheLastWithdrawalStopsARunningSource(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		c := member("", running(nil))
		var onTheirWay []consent.Permit
		var heard, withdrawals int
		// sentKnowing is how many withdrawals the wave knew of when it sent each permit.
		sentKnowing, want := map[int]int{}, false
		r.Repeat(map[string]func(*rapid.T){
			"the wave sends a permit": func(*rapid.T) {
				permit := consent.Permit{Number: len(sentKnowing) + 1, Task: schedule.Cutover, Approval: &api.Approval{}, Spent: heard}
				onTheirWay, sentKnowing[permit.Number] = append(onTheirWay, permit), heard
			},
			"a permit arrives": func(r *rapid.T) {
				if len(onTheirWay) == 0 {
					r.Skip()
				}
				c, want = c.WithPermit(onTheirWay[0], 0), sentKnowing[onTheirWay[0].Number] == withdrawals
				onTheirWay = onTheirWay[1:]
			},
			"someone withdraws":      func(*rapid.T) { c, withdrawals, want = c.Withdraw(), withdrawals+1, false },
			"a cutover fails":        func(*rapid.T) { c, withdrawals, want = c.Spend(), withdrawals+1, false },
			"the permit is returned": func(*rapid.T) { c, heard, want = c.ReturnPermit(), c.Spent, false },
			"":                       func(r *rapid.T) { require.Equal(r, want, c.Allows(now)) },
		})
	})
}
