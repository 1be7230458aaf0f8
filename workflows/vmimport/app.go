package vmimport

import (
	"cmp"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/workflows/control"
	"github.com/vmferry/vmferry/workflows/status"
	"github.com/vmferry/vmferry/workflows/step"
)

var stepWatchApp = step.New(activities.WatchApp, step.Relentless, api.CodeAppFailed, "Watch for the app going back", "")

// meetings has the step for each point at which an app's members wait for each other.
var meetings = map[activities.Meeting]step.Step[activities.MeetInput, activities.None]{
	activities.TurnToStop:      step.New(activities.MeetApp, step.Watching, api.CodeAppFailed, "Wait for the later tiers to stop", "the later tiers to shut down"),
	activities.Stopped:         step.New(activities.MeetApp, step.Quick, api.CodeAppFailed, "Tell the app that the source is off", "its app's record"),
	activities.AllHandedOff:    step.New(activities.MeetApp, step.Watching, api.CodeAppFailed, "Wait for the app's other handoffs", "the other VMs of its app to be handed off"),
	activities.TurnToStart:     step.New(activities.MeetApp, step.Watching, api.CodeAppFailed, "Wait for the earlier tiers to be verified", "the earlier tiers to be verified"),
	activities.AllUp:           step.New(activities.MeetApp, step.Relentless, api.CodeAppFailed, "Wait for the whole app to be verified", "the other VMs of its app to be verified"),
	activities.TurnToHalt:      step.New(activities.MeetApp, step.Brief, api.CodeRestoreFailed, "Wait for the later tiers to halt", "the later tiers to halt"),
	activities.AllHalted:       step.New(activities.MeetApp, step.Converging, api.CodeRestoreFailed, "Wait for the whole app to halt", "the app's other targets to halt"),
	activities.TurnToRestore:   step.New(activities.MeetApp, step.Brief, api.CodeRestoreFailed, "Wait for the earlier tiers to run again", "the earlier tiers to run again"),
	activities.RunningAgain:    step.New(activities.MeetApp, step.Brief, api.CodeRestoreFailed, "Tell the app that the source runs", "the source's guest to come up"),
	activities.AllRunningAgain: step.New(activities.MeetApp, step.Brief, api.CodeRestoreFailed, "Wait for the whole app to run again", "the app's other sources to run again"),
}

// app keeps an import in step with the other VMs of its app. For a VM on its own, its methods do nothing.
type app struct {
	tracker    *status.Tracker
	ref        *activities.Ref
	membership *activities.Membership
	// rollingBack is true once the app is known to be going back after its commit. A member then has no choice but to follow.
	rollingBack bool
}

func (a *app) exists() bool { return a.membership != nil }

func (a *app) meet(ctx workflow.Context, meeting activities.Meeting) *api.Error {
	return a.meetWith(ctx, meeting, meetings[meeting].Policy)
}

func (a *app) meetWith(ctx workflow.Context, meeting activities.Meeting, policy step.Policy) *api.Error {
	if !a.exists() {
		return nil
	}
	return meetings[meeting].With(policy).Do(ctx, a.tracker, activities.MeetInput{Ref: *a.ref, Meeting: meeting})
}

// meetOrGoOn is for the order on the way back, which must not keep a source off.
func (a *app) meetOrGoOn(ctx workflow.Context, meeting activities.Meeting) {
	failure := a.meet(ctx, meeting)
	if failure != nil {
		a.tracker.Notice(ctx, "The app goes back out of order. %s", failure.Message)
	}
}

// mustMeet holds the import as NeedsAttention until the meeting succeeds.
func (a *app) mustMeet(ctx workflow.Context, meeting activities.Meeting, situation string) {
	if a.exists() {
		status.Insist(ctx, a.tracker, meetings[meeting], activities.MeetInput{Ref: *a.ref, Meeting: meeting}, situation)
	}
}

// watch turns this member back as soon as its app does, whatever step it is at. The record must be held.
func (a *app) watch(ctx workflow.Context, c *control.Control) {
	if !a.exists() {
		return
	}
	watching := stepWatchApp.Idle().Start(ctx, a.tracker, activities.WatchInput{Ref: *a.ref, UntilBegun: true})
	workflow.Go(ctx, func(ctx workflow.Context) {
		reversal, failure := watching.Get(ctx)
		if reversal.Begun {
			// Sources are down from here on, so a worker that dies must be noticed soon.
			reversal, failure = stepWatchApp.Start(ctx, a.tracker, activities.WatchInput{Ref: *a.ref}).Get(ctx)
		}
		if failure != nil {
			return // every meeting looks too
		}
		a.rollingBack = reversal.Rollback != nil
		c.Rollback = cmp.Or(c.Rollback, reversal.Rollback)
		c.Interrupt()
	})
}
