package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/vmferry/vmferry/api"
)

func TestAWaveSuggestsApprovalOnlyWhereOneIsAwaited(t *testing.T) {
	wave := api.WaveStatus{ID: "w", Imports: []api.ImportStatus{{WaitingFor: "app approvals to move"}}}
	assert.Empty(t, nextWaveCommand(wave))
	wave.Imports[0].AwaitsApproval = true
	assert.Equal(t, "vmferry approve w", nextWaveCommand(wave))
}

func TestAWavesScreenShowsWhoApprovedAndUntilWhen(t *testing.T) {
	now := time.Date(2027, 3, 6, 22, 0, 0, 0, time.UTC)
	wave := api.WaveStatus{Approvals: []api.WaveApproval{{VMs: 3, Approval: api.Approval{By: "alice", GivenAt: now, Expires: now.Add(api.DefaultExpiry)}}}}
	assert.Regexp(t, "3 VMs, .*by alice.*expires 2027-03-07 02:00:00 UTC", waveLines(wave, now, 0))
}
