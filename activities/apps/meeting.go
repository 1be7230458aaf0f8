package apps

import (
	"context"
	"time"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/guard"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// rule is what a member says at a meeting, and what it waits for from whom.
type rule struct {
	says, awaits record.Mark
	from         func(tier int) bool
	// forward is true of a meeting that an app which has turned back never gets to.
	forward bool
	limit   time.Duration
}

func ruleOf(imp *execution.Import, meeting activities.Meeting) rule {
	own := imp.Record.App.Tier
	earlier, later := func(tier int) bool { return tier < own }, func(tier int) bool { return tier > own }
	return map[activities.Meeting]rule{
		activities.TurnToStop:   {awaits: record.Off, from: later, forward: true},
		activities.Stopped:      {says: record.Off, forward: true},
		activities.AllHandedOff: {says: record.HandedOff, awaits: record.HandedOff, forward: true},
		activities.TurnToStart:  {awaits: record.Up, from: earlier, forward: true},
		activities.AllUp:        {says: record.Up, awaits: record.Up, forward: true},
		// Order on the way back is a courtesy with a deadline: one stuck VM must not keep the others off.
		activities.TurnToHalt:      {awaits: record.Halted, from: later, limit: imp.Timing.Handoff},
		activities.AllHalted:       {says: record.Halted, awaits: record.Halted, limit: 2 * imp.Timing.Handoff},
		activities.TurnToRestore:   {awaits: record.Back, from: earlier, limit: imp.Timing.Shutdown + time.Duration(own)*imp.Timing.Verify},
		activities.RunningAgain:    {says: record.Back},
		activities.AllRunningAgain: {awaits: record.Back, limit: imp.Timing.Shutdown + time.Duration(imp.Record.App.Size)*imp.Timing.Verify},
	}[meeting]
}

// meetApp tells the app how far this member has come, and waits for the others that the meeting needs.
func meetApp(ctx context.Context, imp *execution.Import, in activities.MeetInput) error {
	r := ruleOf(imp, in.Meeting)
	if in.Meeting == activities.RunningAgain {
		letGuestBoot(ctx, imp)
	}
	if r.says != "" {
		if _, err := Change(ctx, imp, func(_ *record.App, member *record.Member) { member.Reach(r.says) }); err != nil {
			return err
		}
	}
	return Wait(ctx, imp, execution.Deadline{Limit: r.limit, Code: api.CodeRestoreFailed, Advice: "Look at that VM's import, and recover it if it was terminated."},
		func(app *record.App) (string, error) {
			if r.forward {
				if err := Follow(ctx, imp, app); err != nil {
					return "", err
				}
			}
			// The others' copies may take hours, in which anything could start this source or delete its target.
			if in.Meeting == activities.AllHandedOff {
				if _, power, err := imp.Power(ctx); err == nil && power == machine.PoweredOn {
					_, err := imp.StoppedVM(ctx)
					return "the source's power", err
				}
				if err := guard.TargetIsWhole(ctx, imp); err != nil {
					return "", err
				}
			}
			return Pending(app, r.awaits, r.from), nil
		})
}

// letGuestBoot gives a source that is on again a while to come up, since the later tiers need it.
// Tools is the only sign that there is, and without it they start all the same.
func letGuestBoot(ctx context.Context, imp *execution.Import) {
	app, err := imp.Records().App(ctx, imp.Record.App.Record)
	if err != nil || !imp.Record.WasRunning || !imp.Record.VM.ToolsRunning || len(app.Lacking(record.Back, func(tier int) bool { return tier > imp.Record.App.Tier })) == 0 {
		return
	}
	_ = imp.Wait(ctx, execution.Deadline{Limit: imp.Timing.Verify / 2, Every: 2 * imp.Timing.Retry}, func() (string, error) {
		if vm, err := imp.LiveVM(ctx); !vm.ToolsRunning {
			return "the source's guest to come up", err
		}
		return "", nil
	})
}
