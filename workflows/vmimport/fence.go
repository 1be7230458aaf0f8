package vmimport

import (
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/workflows/status"
	"github.com/vmferry/vmferry/workflows/step"
)

var stepFence = step.New(activities.FenceSource, step.Brief, api.CodeStepFailed, "Fence the source", "")

// The moments at which a fence begins, as ids for workflow.GetVersion. With one each, an import that was already held at an upgrade is fenced at its end.
const (
	fenceWhenHeld = "fence-when-held"
	fenceWhenKept = "fence-when-kept"
)

// The pauses between tries double, so that a hold of weeks keeps a short history.
const (
	firstFencePause   = time.Minute
	longestFencePause = 6 * time.Hour
)

// fence keeps the source off the network once the downtime is over. It works in the background, so that
// neither a decision nor an app's next tier waits for it, and it never fails the import.
type fence struct {
	tracker *status.Tracker
	ref     activities.Ref
	wanted  bool
	// stop is nil until it has begun.
	stop workflow.CancelFunc
	// trying is true while the step runs. settled is true once the fence is set, or the source is gone.
	trying, settled, set bool
}

func newFence(tracker *status.Tracker, ref activities.Ref, in api.ImportInput) *fence {
	return &fence{tracker: tracker, ref: ref, wanted: in.Fence != api.FenceNone}
}

// begin keeps trying until the fence is set, or until finish or abandon.
func (f *fence) begin(parent workflow.Context, moment string) {
	if !f.wanted || f.stop != nil {
		return
	}
	if workflow.GetVersion(parent, moment, workflow.DefaultVersion, 1) < 1 {
		return
	}
	ctx, stop := workflow.WithCancel(parent)
	f.stop, f.trying = stop, true
	workflow.Go(ctx, func(ctx workflow.Context) {
		f.try(ctx)
		for pause := firstFencePause; !f.settled; pause = min(2*pause, longestFencePause) {
			err := workflow.Sleep(ctx, pause)
			if err != nil {
				return
			}
			f.try(ctx)
		}
	})
}

func (f *fence) try(ctx workflow.Context) {
	f.trying = true
	fenced, failure := stepFence.Start(ctx, f.tracker, f.ref).Get(ctx)
	f.trying = false
	if ctx.Err() != nil {
		return
	}
	if failure != nil {
		fenced.Failure = failure.Message
	}
	f.set, f.settled = fenced.Set, fenced.Failure == ""
	f.dropWarning()
	if !f.settled {
		f.tracker.Warnings = append(f.tracker.Warnings, activities.NotFenced+fenced.Failure)
	}
	f.tracker.Show(ctx)
}

func (f *fence) dropWarning() {
	f.tracker.Warnings = slices.DeleteFunc(slices.Clone(f.tracker.Warnings), func(warning string) bool { return strings.HasPrefix(warning, activities.NotFenced) })
}

// finish waits for the try that is under way, or makes a last one. It returns what to add to the import's message.
func (f *fence) finish(ctx workflow.Context) string {
	if f.stop == nil {
		return ""
	}
	f.tracker.WaitFor(ctx, "the source to be fenced")
	if f.trying {
		_ = workflow.Await(ctx, func() bool { return !f.trying }) // nothing cancels ctx
		f.stop()
	} else if !f.settled {
		f.stop()
		f.try(ctx)
	}
	switch {
	case f.set:
		return " It is fenced: if it is started, it joins no network."
	case f.settled:
		return ""
	}
	return " It is NOT fenced: see the warning, and then fence it with `vmferry retire " + text.Shell(f.tracker.ID) + "`."
}

// abandon is for a rollback, which lifts whatever has been set.
func (f *fence) abandon() {
	if f.stop != nil {
		f.stop()
		f.dropWarning()
	}
}
