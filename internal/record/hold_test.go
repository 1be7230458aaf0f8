package record_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
)

func keeps(rec *record.Record) [2]bool {
	return [2]bool{rec.Hold().Keeps(false), rec.Hold().Keeps(true)}
}

func TestWhichEndingsHoldAVM(t *testing.T) {
	begun, none, schedules, all := &record.Shutdown{}, [2]bool{}, [2]bool{false, true}, [2]bool{true, true}
	for name, c := range map[string]struct {
		rec  record.Record
		want [2]bool
	}{
		"rolled back":                   {record.Record{Outcome: api.PhaseRolledBack}, all},
		"rolled back by a check":        {record.Record{Outcome: api.PhaseRolledBack, Error: &api.Error{Code: api.CodeVerificationFailed}}, all},
		"canceled in its cutover":       {record.Record{Outcome: api.PhaseCanceled, Shutdown: begun}, schedules},
		"recovered in its cutover":      {record.Record{Outcome: api.PhaseFailed, Shutdown: begun, Error: &api.Error{Code: api.CodeTerminated}}, schedules},
		"canceled before its cutover":   {record.Record{Outcome: api.PhaseCanceled}, none},
		"failed by no decision of ours": {record.Record{Outcome: api.PhaseFailed, Shutdown: begun, Error: &api.Error{Code: api.CodeTransferFailed}}, none},
	} {
		assert.Equal(t, c.want, keeps(&c.rec), name)

		next := &record.Record{Outcome: api.PhaseCanceled}
		next.Succeed(&c.rec)
		assert.Equal(t, c.want, keeps(next), "%s, and then an import that came to nothing", name)
		next.Active = api.SideTarget
		assert.Equal(t, none, keeps(next), "%s, and then imported", name)

		c.rec.Release(api.Decision{})
		assert.Equal(t, none, keeps(&c.rec), "%s, and released", name)
	}
}
