package stage

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
)

// verdicts says, for each of cutover, withdraw, cancel, rollback and accept, whether it is taken (+), refused (-) or a repeat (=).
func verdicts(s State, now api.ImportStatus) (marks string) {
	for _, decision := range []string{api.SignalCutover, api.SignalWithdraw, api.SignalCancel, api.SignalRollback, api.SignalAccept} {
		switch takesEffect, refusal := s.Takes(decision, now); {
		case takesEffect && refusal == nil:
			marks += "+"
		case takesEffect:
			marks += "?"
		case refusal != nil:
			marks += "-"
		default:
			marks += "="
		}
	}
	return marks
}

func TestWhichDecisionsEachStageTakes(t *testing.T) {
	decided := &api.Decision{}
	onSource, onTarget := api.ImportStatus{Active: api.SideSource}, api.ImportStatus{Active: api.SideTarget}
	bothOn := api.ImportStatus{Active: api.SideTarget, Error: &api.Error{Code: api.CodeSourceChanged}}
	for name, c := range map[string]struct {
		state State
		now   api.ImportStatus
		want  string
	}{
		"before the cutover":               {State{Stage: BeforeCutover}, onSource, "+++--"},
		"canceled before the cutover":      {State{Stage: BeforeCutover, Cancel: decided}, onSource, "-+=--"},
		"during the hooks":                 {State{Stage: BeforeShutdown}, onSource, "-++--"},
		"after the shutdown":               {State{Stage: CuttingOver}, onSource, "--+--"},
		"during the commit":                {State{Stage: Committing}, onSource, "-----"},
		"committed, not started":           {State{Stage: Committed}, onTarget, "---+-"},
		"started":                          {State{Stage: Committed, Started: true}, onTarget, "---++"},
		"started, and the source is on":    {State{Stage: Committed, Started: true}, bothOn, "---+-"},
		"accepted":                         {State{Stage: Committed, Started: true, Accept: decided}, onTarget, "----="},
		"told to roll back":                {State{Stage: Committed, Started: true, Rollback: decided}, onTarget, "---=-"},
		"rolling back, target not halted":  {State{Stage: GoingBack, Started: true}, onTarget, "---=-"},
		"undoing, or the target is halted": {State{Stage: GoingBack}, onSource, "--==-"},
		"closing after success":            {State{Stage: Closing, Started: true}, onTarget, "-----"},
		"closing after an undo":            {State{Stage: Closing}, onSource, "--=--"},
	} {
		assert.Equal(t, c.want, verdicts(c.state, c.now), name)
	}
}

func TestARefusalNamesTheDecisionThatWouldWork(t *testing.T) {
	for _, c := range []struct {
		stage            Stage
		decision, advice string
	}{
		{CuttingOver, api.SignalWithdraw, "use cancel"},
		{CuttingOver, api.SignalRollback, "Use cancel"},
		{Committed, api.SignalCancel, "use rollback"},
		{Closing, api.SignalRollback, "`vmferry rollback`"},
	} {
		_, refusal := State{Stage: c.stage}.Takes(c.decision, api.ImportStatus{})
		require.NotNil(t, refusal)
		assert.Contains(t, refusal.Message, c.advice)
	}
}
