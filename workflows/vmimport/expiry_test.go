package vmimport_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
)

// readyAfter makes the import's preparation take so long.
func (s *site) readyAfter(d time.Duration) {
	s.env.RegisterActivityWithOptions(func(json.RawMessage) error { return nil }, activity.RegisterOptions{Name: "WaitForPlan"})
	s.env.OnActivity("WaitForPlan", mock.Anything).After(d).Return(nil).Once()
	s.env.OnActivity("WaitForPlan", mock.Anything).Return(nil)
}

func TestAnApprovalExpiresAfterFourHoursUnlessItSaysOtherwise(t *testing.T) {
	for name, c := range map[string]struct {
		cutover  string
		decision *api.Decision
		ready    time.Duration
		stops    bool
	}{
		"in time":              {decision: &api.Decision{}, ready: 4 * time.Hour, stops: true},
		"ready on Monday":      {decision: &api.Decision{}, ready: 44 * time.Hour},
		"counted from at":      {decision: &api.Decision{At: at(10 * time.Hour)}, ready: 13 * time.Hour, stops: true},
		"and no longer":        {decision: &api.Decision{At: at(10 * time.Hour)}, ready: 15 * time.Hour},
		"an at that is over":   {decision: &api.Decision{At: at(-5 * time.Hour)}, ready: time.Minute},
		"longer":               {decision: &api.Decision{Expires: "48h"}, ready: 44 * time.Hour, stops: true},
		"never":                {decision: &api.Decision{Expires: "never"}, ready: 44 * time.Hour, stops: true},
		"auto":                 {cutover: api.CutoverAuto, ready: 44 * time.Hour, stops: true},
		"the input's time":     {cutover: at(10 * time.Hour), ready: 13 * time.Hour, stops: true},
		"and four hours later": {cutover: at(10 * time.Hour), ready: 15 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.readyAfter(c.ready)
			if c.decision != nil {
				s.signalAt(time.Second, api.SignalCutover, *c.decision)
			}
			s.signalAt(week, api.SignalCancel, nil)
			if c.stops {
				s.run(api.ImportInput{Cutover: c.cutover}, api.PhaseSucceeded)
			} else {
				assert.Contains(t, fmt.Sprint(s.run(api.ImportInput{Cutover: c.cutover}, api.PhaseCanceled).Notices), "expired")
				assert.Empty(t, s.stoppedAt)
			}
		})
	}
}

func TestTheStatusShowsTheExpiryAndALongerOneIsNotTakenForARepeat(t *testing.T) {
	s := newSite(t)
	s.signalAt(time.Second, api.SignalCutover, api.Decision{At: at(time.Hour)})
	repeat := s.updateAt(2*time.Second, api.SignalCutover, api.Decision{At: at(time.Hour)})
	longer := s.updateAt(3*time.Second, api.SignalCutover, api.Decision{At: at(time.Hour), Expires: "12h"})
	assert.Equal(t, epoch.Add(5*time.Hour), s.run(api.ImportInput{}, api.PhaseSucceeded).Approval.Expires.UTC())
	require.NoError(t, *repeat)
	require.ErrorContains(t, *longer, "other terms")
}

func TestAnApprovalFromBeforeAnUpgradeExpiresToo(t *testing.T) {
	s := newSite(t)
	s.readyAfter(44 * time.Hour)
	upgraded := false
	s.env.OnGetVersion(mock.Anything, workflow.DefaultVersion, 1).Return(func(string, workflow.Version, workflow.Version) workflow.Version {
		return map[bool]workflow.Version{false: workflow.DefaultVersion, true: 1}[upgraded]
	})
	s.signalAt(time.Second, api.SignalCutover, nil)
	s.env.RegisterDelayedCallback(func() {
		assert.Zero(t, s.status().Approval.Expires, "a history is replayed as it was")
		upgraded = true
		s.env.SetCurrentHistoryLength(100)
	}, time.Hour)
	s.signalAt(week, api.SignalCancel, nil)
	s.run(api.ImportInput{}, api.PhaseCanceled)
	assert.Empty(t, s.stoppedAt)
}
