package vmimport_test

import (
	"context"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

// fenceAnswers gives FenceSource its results in turn, the last one for good. It returns the times of the tries.
func (s *site) fenceAnswers(results ...activities.Fenced) *[]time.Duration {
	var tries []time.Duration
	s.env.RegisterActivityWithOptions(func(_ context.Context, input json.RawMessage) (activities.Fenced, error) {
		tries = append(tries, s.env.Now().Sub(epoch))
		_, err := s.call(activities.FenceSource.Name, input)
		return results[min(len(tries), len(results))-1], err
	}, activity.RegisterOptions{Name: activities.FenceSource.Name})
	return &tries
}

// failVerification holds the import until a decision.
func (s *site) failVerification() {
	s.before["VerifyTarget"] = permanently(api.CodeVerificationFailed)
}

var fenceSet, fenceFailed = activities.Fenced{Set: true}, activities.Fenced{Failure: "No privilege."}

func TestTheSourceIsFencedAfterTheDowntimeAndBeforeTheEnd(t *testing.T) {
	s := newSite(t)
	s.fenceAnswers(fenceSet)
	var order []string
	s.seen = func(name string, _ json.RawMessage) {
		if slices.Contains([]string{"VerifyTarget", "FenceSource", "Close"}, name) {
			order = append(order, name)
		}
	}
	status := s.run(api.ImportInput{Cutover: api.CutoverAuto}, api.PhaseSucceeded)
	assert.Equal(t, []string{"VerifyTarget", "FenceSource", "Close"}, order)
	assert.Contains(t, status.Message, "It is fenced")
}

func TestFenceNoneLeavesTheSourceAlone(t *testing.T) {
	s := newSite(t)
	tries := s.fenceAnswers(fenceSet)
	assert.NotContains(t, s.run(api.ImportInput{Cutover: api.CutoverAuto, Fence: api.FenceNone}, api.PhaseSucceeded).Message, "fenced")
	assert.Empty(t, *tries)
}

func TestAFenceThatFailsIsSaidAndTheImportSucceeds(t *testing.T) {
	for name, spoil := range map[string]func(*site){
		"its result": func(*site) {},
		"its worker": func(s *site) { s.before["FenceSource"] = failTimes(1000) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.fenceAnswers(fenceFailed)
			spoil(s)
			status := s.run(api.ImportInput{Cutover: api.CutoverAuto}, api.PhaseSucceeded)
			assert.Contains(t, status.Message, "It is NOT fenced")
			if assert.Len(t, status.Warnings, 1) {
				assert.Contains(t, status.Warnings[0], activities.NotFenced)
			}
		})
	}
}

func TestAHeldImportKeepsTryingToFenceItsSource(t *testing.T) {
	s := newSite(t)
	s.failVerification()
	tries := s.fenceAnswers(fenceFailed, fenceFailed, fenceSet)
	s.env.RegisterDelayedCallback(func() { assert.Equal(t, []string{activities.NotFenced + "No privilege."}, s.status().Warnings) }, 2*time.Minute)
	s.env.RegisterDelayedCallback(func() { s.before["VerifyTarget"] = nil }, 150*time.Second+time.Minute)
	status := s.run(api.ImportInput{Cutover: api.CutoverAuto}, api.PhaseSucceeded)
	assert.Equal(t, []time.Duration{0, time.Minute, 3 * time.Minute}, *tries)
	assert.Empty(t, status.Warnings)
}

func TestARollbackEndsTheTriesToFence(t *testing.T) {
	s := newSite(t)
	s.failVerification()
	tries := s.fenceAnswers(fenceFailed)
	s.signalAt(30*time.Second, api.SignalRollback, nil)
	s.before["RestoreSource"] = failTimes(12)
	assert.Empty(t, s.run(api.ImportInput{Cutover: api.CutoverAuto}, api.PhaseRolledBack).Warnings)
	assert.Len(t, *tries, 1)
}
