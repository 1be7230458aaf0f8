package cutover

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/guard"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/adapter/probe"
	"github.com/vmferry/vmferry/internal/record"
)

// startTarget starts the VMInstance if the source was running, and reports whether it was to be started.
// The commit has looked too, but a crash, or an app's earlier tiers, can put hours between the two.
func startTarget(ctx context.Context, imp *execution.Import, _ activities.Ref) (bool, error) {
	if err := guard.CatchUp(ctx, imp); err != nil {
		return false, err
	}
	starts, target := imp.Record.StartsTarget(), imp.Record.Target
	err := guard.Act(ctx, imp, func(ctx context.Context, sight guard.Sight) error {
		switch found := sight.Target(); {
		case sight.Source.Live():
			return execution.ErrSourceOn
		case found != nil && found.Runs && (!found.Ours || !starts):
			starts = true // someone has started it, or another in its place, and verification tells which
			return nil
		case found == nil || !found.Ours:
			return api.Errorf(api.CodeStartFailed, "VMInstance %s/%s was deleted or replaced before it could be started. %s", target.Namespace, target.Name, sight.Describe(imp.Record))
		case !starts:
			return nil
		}
		if err := sight.RefuseStranger(imp.Record); err != nil {
			return err
		}
		return imp.Target().Start(ctx)
	})
	if !starts || err != nil {
		return false, err
	}
	return true, noteStart(ctx, imp)
}

// verifyTarget waits for the target to run and to pass the import's checks.
func verifyTarget(ctx context.Context, imp *execution.Import, in activities.VerifyInput) (result activities.Verified, err error) {
	if imp.Record.GoingBack {
		return activities.Verified{Failure: execution.ErrGoingBack}, nil
	}
	err = imp.Wait(ctx, execution.Deadline{
		Limit: imp.Timing.Verify, Code: api.CodeVerificationFailed, Advice: "Look at the target's console.",
		Watches: imp.Target().Watches(), Every: 3 * imp.Timing.Retry,
	}, func() (string, error) {
		// A vCenter that does not answer is no reason to doubt a healthy target.
		if source, _ := guard.Glance(ctx, imp); source.Live() {
			return "", execution.ErrSourceOn
		}
		guest, err := imp.Target().Guest(ctx)
		if err != nil {
			return "", err
		}
		result.Node, result.Addresses = guest.Node, guest.Addresses
		if guest.Deleted {
			return "", targetDeleted(ctx, imp)
		}
		if guest.NotRunning != "" {
			return "the target to run (" + guest.NotRunning + ")", nil
		}
		running := time.Now().UTC()
		pending, results := RunChecks(ctx, imp, guest)
		return pending, noteChecks(ctx, imp, running, results, pending == "")
	})
	if failure, ok := errors.AsType[*api.Error](err); ok && failure.Code != in.Known {
		result.Failure, err = failure, nil
	}
	return result, err
}

// targetDeleted spares the import the wait for a VM that will not come back.
func targetDeleted(ctx context.Context, imp *execution.Import) error {
	sight, err := guard.Look(ctx, imp)
	switch {
	case err != nil:
		return err
	case sight.Ours() != nil:
		return errors.New("the target's VirtualMachine is missing, and Flux has yet to render it again")
	}
	return api.Errorf(api.CodeVerificationFailed, "Someone deleted VMInstance %s/%s, so it cannot be verified. %s", imp.Record.Target.Namespace, imp.Record.Target.Name, sight.Describe(imp.Record))
}

// RunChecks runs the import's checks against its target. It stops at the first check that fails, and says which.
func RunChecks(ctx context.Context, imp *execution.Import, guest cozystack.Guest) (pending string, results []record.CheckResult) {
	for _, check := range imp.Record.Input.Checks {
		err := runCheck(ctx, imp, guest, check)
		result := record.CheckResult{Check: check, At: time.Now().UTC()}
		if err != nil {
			result.Failure = fmt.Sprintf("%.300s", imp.Scrub(err.Error()))
			return fmt.Sprintf("check %s to pass (%v)", check, err), append(results, result)
		}
		results = append(results, result)
	}
	return "", results
}

func runCheck(ctx context.Context, imp *execution.Import, guest cozystack.Guest, check api.Check) error {
	p, err := check.Probe()
	if err != nil {
		return err
	}
	if p.Kind == api.CheckAgent {
		if !guest.AgentConnected {
			return errors.New("the QEMU guest agent has not connected")
		}
		return nil
	}
	written, err := imp.Target().PodAddress(ctx, guest)
	if err != nil {
		return err
	}
	address, err := netip.ParseAddr(written)
	if err != nil {
		return errors.New("the target has no address yet")
	}
	return probe.Run(ctx, address, p)
}
