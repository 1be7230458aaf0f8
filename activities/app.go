package activities

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/k8sclient"
)

// Membership is an import's place in an app.
type Membership = record.Membership

// Abort says why an app went back before its commit.
type Abort = record.Abort

// changeApp changes the app's record, where this import is member.
func (j *job) changeApp(ctx context.Context, change func(app *record.App, member *record.Member)) (*record.App, error) {
	return j.records().SwapApp(ctx, j.rec.App.Record, func(app *record.App) error {
		change(app, app.Member(j.rec))
		return nil
	})
}

// waitForApp is wait, woken by the app's record.
func (j *job) waitForApp(ctx context.Context, d deadline, check func(*record.App) (string, error)) error {
	d.watches = []k8sclient.Watch{j.records().WatchApp(j.rec.App.Record)}
	return j.wait(ctx, d, func() (string, error) {
		app, err := j.records().App(ctx, j.rec.App.Record)
		if err != nil {
			return "", err
		}
		return check(app)
	})
}

// followApp ends a forward step once the app has turned, and bars this import's later ones.
func (j *job) followApp(ctx context.Context, app *record.App) error {
	if app.Rollback != nil && j.rec.Committed() {
		if err := j.markRollback(ctx, *app.Rollback); err != nil {
			return err
		}
	}
	if app.Abort != nil || app.Rollback != nil {
		return errGoingBack
	}
	return nil
}

// RoundInput names one try at beginning an app's cutover.
type RoundInput struct {
	Ref
	Round int `json:"round"`
	// Until is when this member's consent ends, if it does.
	Until time.Time `json:"until,omitzero"`
}

// BeginApp says that this member is ready, and waits until all are. Its write that finds all
// ready, and each within its consent, begins the cutover. No source is stopped before that.
func (a *Activities) BeginApp(ctx context.Context, in RoundInput) error {
	return act(ctx, a, in.Ref, forward, func(j *job) error {
		if _, err := j.changeApp(ctx, func(app *record.App, member *record.Member) {
			if in.Round > member.Left {
				member.Ready, member.Until = in.Round, in.Until
			}
			app.Begun = app.Begun || app.Abort == nil && len(app.Members) == j.rec.App.Size && !slices.ContainsFunc(app.Members, func(m *record.Member) bool {
				return m.Ready != in.Round || !m.Until.IsZero() && !time.Now().Before(m.Until)
			})
		}); err != nil {
			return err
		}
		return j.waitForApp(ctx, deadline{}, func(app *record.App) (string, error) {
			if err := j.followApp(ctx, app); err != nil || app.Begun {
				return "", err
			}
			return "the other VMs of its app to be ready", nil
		})
	})
}

// LeaveRound takes back BeginApp. It returns true if that is too late: the cutover has begun, and binds this member.
func (a *Activities) LeaveRound(ctx context.Context, in RoundInput) (bool, error) {
	return onRecord(ctx, a, in.Ref, forward, func(j *job) (bool, error) {
		app, err := j.changeApp(ctx, func(app *record.App, member *record.Member) {
			if !app.Begun && member.Ready <= in.Round {
				member.Ready, member.Left = 0, max(member.Left, in.Round)
			}
		})
		return err == nil && app.Begun, err
	})
}

// takeAppDown notes that a source of the app is to be stopped. It returns false if none has been, and it is too late for the first.
func (j *job) takeAppDown(ctx context.Context, firstBy time.Time) (bool, error) {
	app, err := j.changeApp(ctx, func(app *record.App, _ *record.Member) {
		app.Down = app.Down || app.Abort == nil && (firstBy.IsZero() || time.Now().Before(firstBy))
	})
	if err == nil {
		err = j.followApp(ctx, app)
	}
	return err == nil && app.Down, err
}

// Meeting is a point at which an app's members wait for each other.
type Meeting string

// The meetings. On the way out tiers stop in reverse and start in order, and on the way back they do the same.
const (
	TurnToStop      Meeting = "turnToStop"
	Stopped         Meeting = "stopped"
	AllHandedOff    Meeting = "allHandedOff"
	TurnToStart     Meeting = "turnToStart"
	AllUp           Meeting = "allUp"
	TurnToHalt      Meeting = "turnToHalt"
	AllHalted       Meeting = "allHalted"
	TurnToRestore   Meeting = "turnToRestore"
	RunningAgain    Meeting = "runningAgain"
	AllRunningAgain Meeting = "allRunningAgain"
)

// rule is what a member says at a meeting, and what it waits for from whom.
type rule struct {
	says, awaits record.Mark
	from         func(tier int) bool
	direction    direction
	limit        time.Duration
}

func (j *job) rule(meeting Meeting) rule {
	own := j.rec.App.Tier
	earlier, later := func(tier int) bool { return tier < own }, func(tier int) bool { return tier > own }
	return map[Meeting]rule{
		TurnToStop:   {awaits: record.Off, from: later, direction: forward},
		Stopped:      {says: record.Off, direction: forward},
		AllHandedOff: {says: record.HandedOff, awaits: record.HandedOff, direction: forward},
		TurnToStart:  {awaits: record.Up, from: earlier, direction: forward},
		AllUp:        {says: record.Up, awaits: record.Up, direction: forward},
		// Order on the way back is a courtesy with a deadline: one stuck VM must not keep the others off.
		TurnToHalt:      {awaits: record.Halted, from: later, limit: j.Timing.Handoff},
		AllHalted:       {says: record.Halted, awaits: record.Halted, limit: 2 * j.Timing.Handoff},
		TurnToRestore:   {awaits: record.Back, from: earlier, limit: j.Timing.Shutdown + time.Duration(own)*j.Timing.Verify},
		RunningAgain:    {says: record.Back},
		AllRunningAgain: {awaits: record.Back, limit: j.Timing.Shutdown + time.Duration(j.rec.App.Size)*j.Timing.Verify},
	}[meeting]
}

// MeetInput is the argument of MeetApp.
type MeetInput struct {
	Ref
	Meeting Meeting `json:"meeting"`
}

// MeetApp tells the app how far this member has come, and waits for the others that the meeting needs.
func (a *Activities) MeetApp(ctx context.Context, in MeetInput) error {
	return act(ctx, a, in.Ref, eitherWay, func(j *job) error {
		r := j.rule(in.Meeting)
		if in.Meeting == RunningAgain {
			j.letGuestBoot(ctx)
		}
		if r.says != "" {
			if _, err := j.changeApp(ctx, func(_ *record.App, member *record.Member) { member.Reach(r.says) }); err != nil {
				return err
			}
		}
		return j.waitForApp(ctx, deadline{limit: r.limit, code: api.CodeRestoreFailed, advice: "Look at that VM's import, and recover it if it was terminated."},
			func(app *record.App) (string, error) {
				if r.direction == forward {
					if err := j.followApp(ctx, app); err != nil {
						return "", err
					}
				}
				// The others' copies may take hours, in which anything could start this source.
				if in.Meeting == AllHandedOff {
					if _, power, err := j.power(ctx); err == nil && power == machine.PoweredOn {
						_, err := j.stoppedVM(ctx)
						return "the source's power", err
					}
				}
				return pendingMembers(app, r.awaits, r.from), nil
			})
	})
}

func pendingMembers(app *record.App, mark record.Mark, from func(int) bool) string {
	const most = 3
	lacking := app.Lacking(mark, from)
	switch {
	case mark == "" || len(lacking) == 0:
		return ""
	case len(lacking) > most:
		return fmt.Sprintf("%s and %d more to %s", strings.Join(lacking[:most], ", "), len(lacking)-most, mark)
	}
	return strings.Join(lacking, ", ") + " to " + string(mark)
}

// letGuestBoot gives a source that is on again a while to come up, since the later tiers need it.
// Tools is the only sign that there is, and without it they start all the same.
func (j *job) letGuestBoot(ctx context.Context) {
	app, err := j.records().App(ctx, j.rec.App.Record)
	if err != nil || !j.rec.WasRunning || !j.rec.VM.ToolsRunning || len(app.Lacking(record.Back, func(tier int) bool { return tier > j.rec.App.Tier })) == 0 {
		return
	}
	_ = j.wait(ctx, deadline{limit: j.Timing.Verify / 2, every: 2 * j.Timing.Retry}, func() (string, error) {
		if vm, err := j.liveVM(ctx); !vm.ToolsRunning {
			return "the source's guest to come up", err
		}
		return "", nil
	})
}

// Reversal is how an app has turned back.
type Reversal struct {
	Abort    *Abort        `json:"abort,omitempty"`
	Rollback *api.Decision `json:"rollback,omitempty"`
}

// WatchApp waits until the app is aborted or rolled back.
func (a *Activities) WatchApp(ctx context.Context, ref Ref) (Reversal, error) {
	return onRecord(ctx, a, ref, eitherWay, func(j *job) (turn Reversal, err error) {
		// It runs beside every other step, and what it waits for is no news.
		silent := &job{Activities: a, rec: j.rec}
		silent.beat.Store(&api.Heartbeat{})
		err = silent.waitForApp(ctx, deadline{every: 60 * a.Timing.Retry}, func(app *record.App) (string, error) {
			if turn = (Reversal{app.Abort, app.Rollback}); turn == (Reversal{}) {
				return "the app", nil
			}
			return "", nil
		})
		return turn, err
	})
}

// AbortInput is the argument of AbortApp.
type AbortInput struct {
	Record string `json:"record"`
	Abort  Abort  `json:"abort"`
}

// AbortApp takes an app back, unless it has committed. A wave calls it for a member that cannot.
func (a *Activities) AbortApp(ctx context.Context, in AbortInput) error {
	_, err := execute(ctx, a, Ref{}, func(j *job) (*record.App, error) { return j.abortApp(ctx, in) })
	return err
}

func (j *job) abortApp(ctx context.Context, in AbortInput) (*record.App, error) {
	return j.records().SwapApp(ctx, in.Record, func(app *record.App) error {
		if app.Abort == nil && !app.Committed() {
			app.Abort = &in.Abort
		}
		return nil
	})
}
