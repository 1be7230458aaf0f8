package fence

import (
	"context"
	"strings"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/guard"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// Lift makes a fenced or retired source fit to run again. It goes by the VM's notes as well as the record, which may be from a backup.
// While the target is the active copy it leaves alone a source that someone has started: that would join the network.
func Lift(ctx context.Context, imp *execution.Import) error {
	rec := imp.Record
	if rec.Transfer.IsUpload() || !rec.Committed() && !rec.WasRunning {
		return nil
	}
	vcenter, settings, err := read(ctx, imp)
	switch {
	case guard.IsGone(err) && rec.Active == api.SideSource:
		return nil
	case err != nil:
		return err
	case settings.Power == machine.PoweredOn && rec.Active == api.SideTarget:
		return nil
	}
	noted, quarantine := settings.Fence(), settings.Quarantine()
	if !rec.Committed() && noted.Import != rec.Key && !rec.Fence.Exists() {
		return nil // any fence is an earlier import's, and an undo leaves the source as it found it
	}
	if rec.Retirement != nil {
		quarantine = rec.Retirement.Quarantine
	}
	if !noted.Exists() && !rec.Fenced().Exists() && quarantine.Name == "" {
		return imp.Update(ctx, func(rec *record.Record) { rec.Fence = record.Fence{} })
	}
	// The notes are about to go, and the host's list comes after them.
	if err := imp.Update(ctx, func(rec *record.Record) { rec.Fence.Fence = rec.Fence.With(noted) }); err != nil {
		return err
	}
	left, err := vcenter.Lift(ctx, settings, imp.Record.Fenced(), quarantine)
	if err != nil {
		return err
	}
	return imp.Update(ctx, func(rec *record.Record) {
		what := "fence lifted"
		if quarantine.Name != "" {
			what = "quarantine lifted"
		}
		rec.Fence, rec.Retirement = record.Fence{}, nil
		rec.Log(what, api.Decision{Reason: imp.Scrub(strings.Join(left, "; "))})
	})
}
