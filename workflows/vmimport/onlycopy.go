package vmimport

import (
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/stage"
	"github.com/vmferry/vmferry/workflows/step"
	"github.com/vmferry/vmferry/workflows/target"
)

var stepKeepOnlyCopy = step.New(activities.KeepOnlyCopy, step.Quick, api.CodeStepFailed, "Commit without a source", "the commit")

// offerOnlyCopy is for an import that would go back, and has a whole copy but no source. It gives the copy to the tenant,
// and a person decides whether to go on with it. It returns nil once that is committed, and otherwise why the import ends.
func (b *wayBack) offerOnlyCopy(ctx workflow.Context, gone string) *api.Error {
	b.control.Stage = stage.CuttingOver
	failure := target.HandOff(ctx, b.tracker, b.record.Ref)
	if failure != nil {
		return failure
	}
	if b.control.Cancel != nil || b.root.Err() != nil {
		return step.Canceled()
	}

	b.tracker.NeedAttention(ctx, api.Errorf(api.CodeSourceGone, "The disks are copied, but %s.", gone),
		"Neither copy runs here. Make sure that the VM runs nowhere else. Then keep the copy and start it with accept, or end the import with cancel, which leaves the copy halted.")
	b.tracker.WaitFor(ctx, "a decision about the only copy")
	_ = workflow.Await(b.root, func() bool { return b.control.Accept != nil || b.control.Cancel != nil }) // Temporal's cancel ends it too
	accept := b.control.Accept
	if accept == nil || b.control.Cancel != nil {
		return step.Canceled()
	}

	// The target has yet to be verified, which this did not waive.
	b.control.Stage, b.control.Accept, b.sourceGone = stage.Committing, nil, true
	alone, failure := stepKeepOnlyCopy.Run(ctx, b.tracker, activities.GoBackInput{Ref: b.record.Ref, Who: *accept})
	if alone {
		b.app.membership, b.tracker.App = nil, ""
	}
	return failure
}
