package activities

import (
	"context"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
)

// Commit makes the target the active copy, if the source is still off and unchanged.
func (a *Activities) Commit(ctx context.Context, ref Ref) error {
	return act(ctx, a, ref, forward, func(j *job) error {
		if j.rec.Committed() {
			return nil
		}
		if _, err := j.stoppedVM(ctx); err != nil {
			return err
		}
		return j.update(ctx, func(rec *record.Record) {
			rec.Active, rec.CommittedAt = api.SideTarget, time.Now().UTC()
			rec.Log("committed", api.Decision{})
		})
	})
}
