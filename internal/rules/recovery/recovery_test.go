package recovery_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/recovery"
)

var then = time.Date(2027, 3, 6, 22, 0, 0, 0, time.UTC)

func TestDecide(t *testing.T) {
	type (
		facts   = recovery.Facts
		past    = recovery.Past
		verdict = recovery.Verdict
	)
	terminated, succeeded := past{Known: true}, past{Known: true, CommittedAt: then, Closed: true}
	finish, rollBack := verdict{Committed: true}, verdict{Committed: true, GoingBack: true}
	for name, c := range map[string]struct {
		facts    facts
		keep     api.Side
		want     verdict
		obstacle recovery.Obstacle
	}{
		"terminated in mid-copy":          {facts: facts{Past: terminated}},
		"terminated with a halted target": {facts: facts{Past: terminated, TargetExists: true}},
		"terminated after the commit":     {facts: facts{Past: terminated, Committed: true, TargetExists: true}, want: finish},
		"terminated in a rollback": {
			facts: facts{Past: terminated, Committed: true, GoingBack: true, Active: api.SideTarget, TargetExists: true, TargetRuns: true}, want: rollBack,
		},

		"an old record of a success":               {facts: facts{Past: succeeded, TargetExists: true}, want: verdict{Committed: true, Outcome: api.PhaseSucceeded}},
		"the same, when Temporal has forgotten it": {facts: facts{TargetExists: true, TargetRuns: true, StartRequested: true}, want: finish},
		"the same, with a target that never ran":   {facts: facts{TargetExists: true}, obstacle: recovery.PastUnknown},
		"the same, rolled back since":              {facts: facts{Past: succeeded, TargetExists: true, StartRevoked: true}, want: rollBack},
		"an old record of a cancel": {
			facts: facts{Past: past{Known: true, Closed: true, Ended: api.PhaseCanceled}}, want: verdict{Outcome: api.PhaseCanceled},
		},

		"a target started by hand":         {facts: facts{Past: terminated, TargetExists: true, TargetRuns: true, GuestRan: true}, obstacle: recovery.TargetInUse},
		"and halted again":                 {facts: facts{Past: terminated, TargetExists: true, GuestRan: true}, obstacle: recovery.TargetHasData},
		"and the source started after it":  {facts: facts{Past: terminated, TargetExists: true, GuestRan: true, SourceLive: true}},
		"and kept":                         {facts: facts{TargetExists: true, TargetRuns: true, GoingBack: true}, keep: api.SideTarget, want: finish},
		"and given up":                     {facts: facts{TargetExists: true, TargetRuns: true}, keep: api.SideSource, want: verdict{GoingBack: true}},
		"a target restarted in a rollback": {facts: facts{Committed: true, GoingBack: true, Active: api.SideSource, TargetExists: true, TargetRuns: true}, obstacle: recovery.TargetInUse},
		"a renamed target":                 {facts: facts{Committed: true, Stranger: true}, keep: api.SideSource, obstacle: recovery.StrangerRuns},

		"keeping a target beside its source": {facts: facts{TargetExists: true, SourceLive: true}, keep: api.SideTarget, obstacle: recovery.SourceRuns},
		"keeping a target that is not there": {keep: api.SideTarget, obstacle: recovery.NoTarget},
		"a rollback whose source has gone":   {facts: facts{Committed: true, GoingBack: true, TargetExists: true, SourceGone: true}, obstacle: recovery.NoSource},
	} {
		t.Run(name, func(t *testing.T) {
			got, obstacle := recovery.Decide(c.facts, c.keep)
			if assert.Equal(t, c.obstacle, obstacle) && obstacle == "" {
				assert.Equal(t, c.want, got)
			}
		})
	}
}

func TestNoCombinationOfFactsHaltsAGuestOrUndoesACommitUnasked(t *testing.T) {
	const facts = 15
	for bits := range 1 << facts {
		bit := func(n int) bool { return bits>>n&1 == 1 }
		f := recovery.Facts{
			Committed: bit(0), GoingBack: bit(1), Active: map[bool]api.Side{true: api.SideTarget, false: api.SideSource}[bit(2)],
			Past:       recovery.Past{Known: bit(3), RollingBack: bit(4), Closed: bit(5), CommittedAt: map[bool]time.Time{true: then}[bit(6) || bit(4)]},
			SourceLive: bit(7), SourceGone: bit(8), TargetExists: bit(9) || bit(10), TargetRuns: bit(10), GuestRan: bit(11), StartRequested: bit(12), StartRevoked: bit(13), Stranger: bit(14),
		}
		v, obstacle := recovery.Decide(f, "")
		goesBack := obstacle == "" && v.Outcome == "" && (!v.Committed || v.GoingBack)
		rollbackAskedFor := f.Committed && f.GoingBack && f.Active == api.SideTarget
		if goesBack && (f.Stranger || f.TargetRuns && !rollbackAskedFor) || !v.Committed && (f.Committed || f.StartRequested || !f.Past.CommittedAt.IsZero()) {
			t.Fatalf("%+v gives %+v", f, v)
		}
	}
}
