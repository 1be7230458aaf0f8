package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/timing"
)

// policy is a named set of timeouts and retries.
type policy int

const (
	// quick is for a few requests. A cancel waits for it, so that undoing never races a write.
	quick policy = iota
	// converging is for a step that writes and waits, up to a deadline of its own.
	converging
	// watching is for a step that only waits, and can be abandoned.
	watching
	// brief is for a step that the source's restore must not wait long for.
	brief
	// relentless never gives up, whatever the error, and adds nothing to the history as it retries.
	relentless
)

// Retries are bounded by count and not by time, so that a worker that was down for an hour fails nothing.
const (
	quickAttempts = 15
	waitAttempts  = 30
	briefAttempts = 3
	// longestWait is a backstop. Heartbeats find a dead worker, and each wait has its own deadline.
	longestWait = 30 * 24 * time.Hour
)

func (p policy) options(t timing.Timing) workflow.ActivityOptions {
	options := workflow.ActivityOptions{
		TaskQueue: activities.WaitQueue, StartToCloseTimeout: longestWait, HeartbeatTimeout: t.Heartbeat, WaitForCancellation: p != watching,
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval: t.Retry, MaximumInterval: 20 * t.Retry, MaximumAttempts: waitAttempts,
			NonRetryableErrorTypes: []string{activities.Permanent},
		},
	}
	switch p {
	case quick:
		options.TaskQueue, options.StartToCloseTimeout, options.RetryPolicy.MaximumAttempts = api.TaskQueue, 2*t.Step, quickAttempts
	case brief:
		options.RetryPolicy.MaximumAttempts = briefAttempts
	case relentless:
		options.RetryPolicy.MaximumAttempts, options.RetryPolicy.NonRetryableErrorTypes = 0, nil
	case converging, watching:
	}
	return options
}

// step is an activity as the Web UI shows it.
type step struct {
	activity any
	summary  string
	// waitingFor goes into the status while the step runs.
	waitingFor string
	policy     policy
	// code is reported when passing faults outlast the policy.
	code api.Code
}

func (s step) with(p policy) step {
	s.policy = p
	return s
}

// do only names the activities. It is never called through.
var do *activities.Activities

var (
	stepResolve   = step{do.Resolve, "Find the VM", "vCenter to find the VM", quick, api.CodeStepFailed}
	stepPreflight = step{do.Preflight, "Check readiness and take the record", "the readiness checks", quick, api.CodeStepFailed}
	stepProviders = step{do.EnsureProviders, "Ensure Forklift's providers", "Forklift's providers", converging, api.CodeProviderNotReady}
	stepPlan      = step{do.CreatePlan, "Build the maps and the Plan", "Forklift's inventory", converging, api.CodePlanInvalid}
	stepValidate  = step{do.WaitForPlan, "Wait for the Plan's validation", "Forklift to validate the Plan", watching, api.CodePlanInvalid}
	stepPrecopy   = step{do.StartPrecopy, "Start copying while the source runs", "the Migration to start", quick, api.CodeStepFailed}
	stepRefresh   = step{do.WaitForRefresh, "Watch the copy's refreshes", "", watching, api.CodeStepFailed}
	stepPause     = step{do.WaitForPause, "Wait for a pause between refreshes", "a pause between refreshes of the copy", watching, api.CodeStepFailed}
	stepRecheck   = step{do.Recheck, "Check readiness again", "the last checks before the shutdown", quick, api.CodeStepFailed}
	stepShutdown  = step{do.RequestShutdown, "Ask the guest to shut down", "vCenter to pass on the shutdown", quick, api.CodeShutdownFailed}
	stepSourceOff = step{do.WaitForSourceOff, "See the source off", "the guest to shut down", converging, api.CodeShutdownFailed}
	stepStartCopy = step{do.StartCopy, "Start the final copy", "the Migration to start", converging, api.CodeStepFailed}
	stepCopy      = step{do.WaitForCopy, "Wait for the disks", "the disk transfer", watching, api.CodeStepFailed}
	stepHandOff   = step{do.HandOffDisks, "Hand the volumes to VMDisks", "the VMDisks", converging, api.CodeHandoffFailed}
	stepInstance  = step{do.CreateInstance, "Create the VMInstance, halted", "Cozystack to render the VM", converging, api.CodeHandoffFailed}
	stepCommit    = step{do.Commit, "Commit to the target", "the commit", quick, api.CodeStepFailed}
	stepStart     = step{do.StartTarget, "Start the target", "Cozystack to take the start", quick, api.CodeStartFailed}
	stepVerify    = step{do.VerifyTarget, "Verify the target", "the target to run and pass its checks", watching, api.CodeVerificationFailed}
	stepClose     = step{do.Close, "Close the record", "the record to be closed", quick, api.CodeCleanupFailed}

	stepPrepareDisks    = step{do.PrepareDisks, "Make the VMDisks ready for uploads", "the VMDisks to be ready", converging, api.CodeDisksNotReady}
	stepCopyDisks       = step{do.CopyDisks, "Stream the disks from ESXi to CDI", "the disk transfer", converging, api.CodeStepFailed}
	stepPreflightUpload = step{do.PreflightUpload, "Check readiness and take the record", "the readiness checks", quick, api.CodeStepFailed}
	stepChecksums       = step{do.NoteChecksums, "Record the checksums", "the checksums to be recorded", quick, api.CodeStepFailed}
	stepCommitUpload    = step{do.CommitUpload, "Commit to the target", "the commit", quick, api.CodeStepFailed}

	stepTurnBack       = step{do.TurnBack, "Turn back", "the record to be marked", quick, api.CodeRestoreFailed}
	stepStopTransfer   = step{do.StopTransfer, "Stop the transfer", "the transfer to stop", brief, api.CodeCleanupFailed}
	stepRestore        = step{do.RestoreSource, "Restore the source's power", "the source's power to settle and be restored", converging, api.CodeRestoreFailed}
	stepDeleteTransfer = step{do.DeleteTransfer, "Delete what the transfer left", "the transfer's objects to be removed", converging, api.CodeCleanupFailed}
	stepDeleteTarget   = step{do.DeleteTarget, "Delete the half-made target", "the half-made target to be removed", converging, api.CodeCleanupFailed}
	stepBeginRollback  = step{do.BeginRollback, "Confirm the source and begin the rollback", "vCenter to confirm the source", quick, api.CodeSourceUnreachable}
	stepHaltTarget     = step{do.HaltTarget, "Halt the target", "the target to halt", converging, api.CodeTargetNotHalted}
	stepFindRecord     = step{do.FindRecord, "Find the record", "the record", quick, api.CodeStepFailed}
	stepReopen         = step{do.Reopen, "Take over the record", "the record, and vCenter", quick, api.CodeStepFailed}
)

func begin(ctx workflow.Context, t timing.Timing, s step, argument any) workflow.Future {
	options := s.policy.options(t)
	options.Summary = s.summary
	return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), s.activity, argument)
}

func execute(ctx workflow.Context, t timing.Timing, s step, argument, result any) *api.Error {
	if ctx.Err() != nil {
		return canceled()
	}
	err := begin(ctx, t, s, argument).Get(ctx, result)
	// A step is not retried once it is canceled, so its last passing fault must not pass for the outcome.
	if err != nil && ctx.Err() != nil {
		return canceled()
	}
	return s.failure(err)
}

func canceled() *api.Error {
	return &api.Error{Code: api.CodeCanceled, Message: "The import was canceled."}
}

// failure puts an activity's error in the operator's terms.
func (s step) failure(err error) *api.Error {
	if err == nil {
		return nil
	}
	if temporal.IsCanceledError(err) {
		return canceled()
	}
	cause := "its worker stopped answering"
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		var coded api.Error
		if failed.Type() == activities.Permanent && failed.Details(&coded) == nil {
			return &coded
		}
		cause = failed.Message()
	}
	return api.Errorf(s.code, "The step %q kept failing: %s. Check the worker's log, and that it reaches the cluster and vCenter.", s.summary, cause)
}
