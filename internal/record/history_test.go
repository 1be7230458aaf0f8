package record

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
)

var epoch = time.Date(2027, 3, 6, 22, 0, 0, 0, time.UTC)

// lived has one event a minute.
func lived(wasRunning bool, events ...string) *Record {
	r := &Record{WasRunning: wasRunning}
	for minute, what := range events {
		r.LogAt(epoch.Add(time.Duration(minute)*time.Minute), what, api.Decision{})
	}
	return r
}

func TestOutages(t *testing.T) {
	for name, c := range map[string]struct {
		rec  *Record
		want string
	}{
		"a cutover":                     {lived(true, "started", ShutdownRequested, SourceOff, TargetStarted, TargetVerified, "ended Succeeded"), "1-4"},
		"a repeated request":            {lived(true, ShutdownRequested, ShutdownRequested, SourceOff, Accepted), "0-3"},
		"a guest that never stopped":    {lived(true, ShutdownRequested, SourceRestored), ""},
		"a late stop, and a second try": {lived(true, ShutdownRequested, SourceOff, SourceRestored, ShutdownRequested, SourceOff, TargetVerified), "0-2 3-5"},
		"a source that was off":         {lived(false, BeganOff, "committed", RollbackRequested, SourceRestored), ""},
		"one stopped by hand":           {lived(true, BeganOff, TargetVerified), "0-1"},
		"a rollback before verifying":   {lived(true, ShutdownRequested, SourceOff, RollbackRequested, SourceRestored), "0-3"},
		"a rollback after it":           {lived(true, ShutdownRequested, SourceOff, TargetVerified, RollbackRequested, SourceRestored, SourceRestored), "0-2 3-4"},
		"a halted target, rolled back":  {lived(true, ShutdownRequested, SourceOff, "ended Succeeded", SourceRestored), "0-"},
		"a terminated import":           {lived(true, "started", ShutdownRequested, SourceOff), "1-"},
	} {
		var spans []string
		for _, outage := range c.rec.outages() {
			span := fmt.Sprint(outage.From.Sub(epoch).Minutes(), "-")
			if !outage.To.IsZero() {
				span += fmt.Sprint(outage.To.Sub(epoch).Minutes())
			}
			spans = append(spans, span)
		}
		assert.Equal(t, c.want, strings.Join(spans, " "), name)
	}
}

func TestEarlierImportsGiveUpTimelinesBeforeTheirPlaces(t *testing.T) {
	var previous *Record
	for n := range maxEarlier + 3 {
		next := lived(true, ShutdownRequested, SourceOff, SourceRestored)
		next.ID, next.Wave = fmt.Sprint(n), fmt.Sprint("wave-", n)
		for range 30 {
			next.Log("turned back", api.Decision{Reason: strings.Repeat("x", 1024)})
		}
		if previous != nil {
			next.Succeed(previous)
		}
		previous = next
	}
	encoded, err := json.MarshalIndent(previous, "", "  ")
	require.NoError(t, err)
	assert.Less(t, len(encoded), 256<<10)
	require.Len(t, previous.Earlier, maxEarlier)
	oldest, newest := previous.Earlier[0], previous.Earlier[maxEarlier-1]
	assert.Equal(t, []any{2, "wave-2", true, 1}, []any{previous.Forgotten, oldest.Wave, oldest.Abridged, len(oldest.Outages)})
	assert.Len(t, newest.Timeline, 33)
}

func TestAFullTimelineKeepsItsBeginning(t *testing.T) {
	r := lived(true, "started")
	for range 2 * maxTimeline {
		r.Log("again", api.Decision{})
	}
	assert.Len(t, r.Timeline, maxTimeline)
	assert.Equal(t, epoch, r.Latest().StartedAt)
	assert.True(t, r.Abridged)
}
