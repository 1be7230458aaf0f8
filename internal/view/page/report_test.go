package page

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/estate/audit"
	"github.com/vmferry/vmferry/internal/record"
)

func TestEachNightGetsAnAxisOfItsOwn(t *testing.T) {
	night := time.Date(2027, 3, 6, 22, 0, 0, 0, time.UTC)
	at := func(minutes time.Duration) time.Time { return night.Add(minutes * time.Minute) }
	const week = 7 * 24 * 60
	all := charts([]entry{
		{Number: 1, Import: audit.Import{
			StartedAt: at(-week), EndedAt: at(week + 5), Timeline: []record.Event{{At: at(45), What: record.TargetStarted}, {At: at(61), What: "ended Succeeded"}},
			Outages: []record.Outage{{From: at(0), To: at(60)}, {From: at(week), To: at(week + 5), Rollback: true}},
		}},
		{Number: 2, Import: audit.Import{StartedAt: at(10), EndedAt: at(20)}},
	}, at(2*week))
	require.Len(t, all, 2)
	drawn := func(l lane) (bars []string) {
		for _, s := range l.Stretches {
			bars = append(bars, s.Kind+" "+s.Left+" "+s.Width)
		}
		return bars
	}
	// The first axis is the hour, with five minutes on each side.
	assert.Equal(t, []string{"work 0.00 94.29", "down 7.14 64.29", "boot 71.43 21.43"}, drawn(all[0].Lanes[0]))
	assert.Equal(t, []string{"work 21.43 14.29"}, drawn(all[0].Lanes[1]))
	assert.Equal(t, []string{"back 7.14 85.71"}, drawn(all[1].Lanes[0]))
}
