package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

var (
	stepClaim   = step{do.ClaimSlots, "Claim slots on the host and datastores", "slots for the copy", quick, api.CodeStepFailed}
	stepSlots   = step{do.WaitForSlots, "Wait for free slots", "", converging, api.CodeStepFailed}
	stepRelease = step{do.ReleaseSlots, "Release the slots", "", relentless, api.CodeStepFailed}
)

func (r *run) claimSlots(ctx workflow.Context, round int) (activities.SlotsInput, *api.Error) {
	// Armed first: a claim that seemed to fail may have been made.
	if !r.claimed {
		r.Turn, r.claimed = r.Turn+1, true
	}
	in := activities.SlotsInput{Ref: r.Ref, Number: r.Turn, Round: round}
	r.slots = activities.Slots{}
	return in, r.do(ctx, stepClaim, in, &r.slots)
}

func (r *run) stepSlots() step {
	s := stepSlots
	s.waitingFor, r.slots.Pending = r.slots.Pending, ""
	return s
}

// slotsForPrecopy waits for as long as it takes.
func (r *run) slotsForPrecopy(ctx workflow.Context) *api.Error {
	in, failure := r.claimSlots(ctx, 0)
	if failure != nil || r.slots.Pending == "" {
		return failure
	}
	return r.do(ctx, r.stepSlots(), in, &r.slots)
}

// slotsForCutover returns without them if consent ends first. An app's members get theirs all at once.
func (r *run) slotsForCutover(ctx workflow.Context) (inHand bool, failure *api.Error) {
	round := 0
	if r.App != nil {
		round = r.permitNumber()
	}
	in, failure := r.claimSlots(ctx, round)
	for failure == nil && r.slots.Pending != "" {
		r.enter(ctx, api.PhaseAwaitingCutover)
		// As while waiting for approval, a cold import keeps no idle Plan for long.
		if in.Patience = 0; !r.Input.Warm && r.CopyKey != "" {
			in.Patience = r.settings.IdlePlan
		}
		if inHand, failure = r.whileConsented(ctx, r.stepSlots(), in, &r.slots); !inHand {
			return false, failure
		}
		if failure == nil && r.slots.Pending != "" {
			failure = r.dropPlan(ctx)
		}
	}
	return failure == nil, failure
}

// releaseSlots does not wait, since that would be downtime. Closing the record repeats it.
func (r *run) releaseSlots(ctx workflow.Context, sample schedule.Sample) {
	if r.claimed {
		r.claimed = false
		ctx, _ = workflow.NewDisconnectedContext(ctx)
		r.releasing = begin(ctx, r.timing, stepRelease, activities.ReleaseInput{Ref: r.Ref, Number: r.Turn, Sample: sample})
	}
}

// endWholeCopy releases the slots of a copy of all of the VM's disks, and notes how long it took.
func (r *run) endWholeCopy(ctx workflow.Context, began time.Time) {
	var sample schedule.Sample
	// A later try may have found some disks done.
	if r.Failures == 0 {
		sample = schedule.Sample{Bytes: r.slots.Largest, Seconds: workflow.Now(ctx).Sub(began).Seconds()}
	}
	r.releaseSlots(ctx, sample)
}
