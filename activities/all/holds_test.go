package all_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
)

// holdAt makes one workflow hold every shutdown back.
func (s *site) holdAt(holder string) {
	s.worker.AskHeldBack = func(_ context.Context, workflowID, _ string) (bool, error) { return workflowID == holder, nil }
}

// joinApp puts the import into an app whose other member is ready in round 1.
func (s *site) joinApp(begun, down bool) {
	s.change(func(rec *record.Record) { rec.App = &record.Membership{Record: "app-1", Name: "shop", Size: 2} })
	_, err := s.worker.Records().SwapApp(s.t.Context(), "app-1", func(app *record.App) error {
		app.Members, app.Begun, app.Down = []*record.Member{{ID: "other", Key: "other", Ready: 1}}, begun, down
		return nil
	})
	require.NoError(s.t, err)
}

func TestAScheduledShutdownHeedsAHoldThatCameMeanwhile(t *testing.T) {
	s := newSite(t)
	in := activities.ShutdownInput{Ref: s.ref, Approval: &api.Approval{}}
	own := s.change(func(rec *record.Record) { rec.Wave = "wave" }).ID
	for _, holder := range []string{own, "wave"} {
		s.holdAt(holder)
		require.Equal(t, activities.CodeHeldBack, refusal(s, activities.RequestShutdown, in), holder)
	}
	s.worker.AskHeldBack = func(context.Context, string, string) (bool, error) { return false, errors.New("no answer") }
	assert.Equal(t, api.Code("Passing"), refusal(s, activities.RequestShutdown, in), "no answer is no consent")

	s.holdAt("other")
	s.joinApp(true, false)
	assert.Equal(t, activities.CodeHeldBack, refusal(s, activities.RequestShutdown, in), "a hold on one member holds its app")
	assert.Nil(t, s.record().Shutdown)
	assert.True(t, s.sourceOn())

	s.joinApp(true, true)
	assert.True(t, must(s, activities.RequestShutdown, in), "the rest of an app follows its first source")
}

func TestAnAppDoesNotBeginItsCutoverAgainstAHold(t *testing.T) {
	s := newSite(t)
	s.change(func(rec *record.Record) { rec.Wave = "wave" })
	s.joinApp(false, false)
	for _, holder := range []string{"wave", "other", "nobody"} {
		s.holdAt(holder)
		_, _ = call(s, activities.BeginApp, activities.RoundInput{Ref: s.ref, Round: 1})
		app, err := s.worker.Records().App(t.Context(), "app-1")
		require.NoError(t, err)
		assert.Equal(t, holder == "nobody", app.Begun, holder)
	}
}
