package activities

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/adapter/probe"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

var errSourceOn = api.Errorf(api.CodeSourceChanged, "Something powered the source on after the commit.")

// StartTarget starts the VMInstance if the source was running, and reports whether it was to be started.
func (a *Activities) StartTarget(ctx context.Context, ref Ref) (bool, error) {
	return onRecord(ctx, a, ref, forward, func(j *job) (bool, error) {
		if !j.rec.StartsTarget() {
			return false, nil
		}
		// The commit has looked too, but a crash can put hours between it and this step.
		_, power, err := j.power(ctx)
		if err != nil {
			return false, err
		}
		if power != machine.PoweredOff {
			return false, errSourceOn
		}
		if err := j.target().Start(ctx); err != nil {
			return false, err
		}
		return true, j.noteStart(ctx)
	})
}

// Verified is the result of VerifyTarget.
type Verified struct {
	Node      string   `json:"node,omitempty"`
	Addresses []string `json:"addresses,omitempty"`
	// Failure is nil when the target runs and has passed every check.
	Failure *api.Error `json:"failure,omitempty"`
}

// VerifyInput is the argument of VerifyTarget.
type VerifyInput struct {
	Ref
	// Known is a failure that the workflow has been told of. It is returned as an error, for a retry policy to repeat.
	Known api.Code `json:"known,omitempty"`
}

// VerifyTarget waits for the target to run and to pass the import's checks.
func (a *Activities) VerifyTarget(ctx context.Context, in VerifyInput) (Verified, error) {
	return onRecord(ctx, a, in.Ref, eitherWay, func(j *job) (result Verified, err error) {
		if j.rec.GoingBack {
			return Verified{Failure: errGoingBack}, nil
		}
		err = j.wait(ctx, deadline{
			limit: a.Timing.Verify, code: api.CodeVerificationFailed, advice: "Look at the target's console.",
			watches: j.target().Watches(), every: 3 * a.Timing.Retry,
		}, func() (string, error) {
			// A vCenter that does not answer is no reason to doubt a healthy target.
			if _, power, err := j.power(ctx); err == nil && power == machine.PoweredOn {
				return "", errSourceOn
			}
			guest, err := j.target().Guest(ctx)
			if err != nil {
				return "", err
			}
			result.Node, result.Addresses = guest.Node, guest.Addresses
			if guest.NotRunning != "" {
				return "the target to run (" + guest.NotRunning + ")", nil
			}
			running := time.Now().UTC()
			pending, results := j.runChecks(ctx, guest)
			return pending, j.noteChecks(ctx, running, results, pending == "")
		})
		if failure, ok := errors.AsType[*api.Error](err); ok && failure.Code != in.Known {
			result.Failure, err = failure, nil
		}
		return result, err
	})
}

// runChecks stops at the first check that fails, and says which.
func (j *job) runChecks(ctx context.Context, guest cozystack.Guest) (pending string, results []record.CheckResult) {
	for _, check := range j.rec.Input.Checks {
		err := j.runCheck(ctx, guest, check)
		result := record.CheckResult{Check: check, At: time.Now().UTC()}
		if err != nil {
			result.Failure = fmt.Sprintf("%.300s", j.scrub(err.Error()))
			return fmt.Sprintf("check %s to pass (%v)", check, err), append(results, result)
		}
		results = append(results, result)
	}
	return "", results
}

func (j *job) runCheck(ctx context.Context, guest cozystack.Guest, check api.Check) error {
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
	written, err := j.target().PodAddress(ctx, guest)
	if err != nil {
		return err
	}
	address, err := netip.ParseAddr(written)
	if err != nil {
		return errors.New("the target has no address yet")
	}
	return probe.Run(ctx, address, p)
}
