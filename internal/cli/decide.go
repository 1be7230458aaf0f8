package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/present"
	"github.com/vmferry/vmferry/starter"
)

// decision is what a command sends to an open import or wave.
type decision struct {
	signal string
	// question, if there is one, is asked first. It has a %s for the VMs.
	question string
	// outcome, if there is one, is what the import is followed to.
	outcome   api.Phase
	wavesOnly bool
	// ahead is true if a scheduled wave takes it before it starts.
	ahead bool
}

func (a *app) approveCommand() *cobra.Command {
	var v verb
	cmd := a.decisionCommand(&v, "approve ID", "Approve the cutover: the source will be shut down",
		decision{signal: api.SignalCutover, question: "Allow %s to be shut down?", ahead: true})
	cmd.Flags().StringVar(&v.At, "at", "", "not before this `time`, with an offset or zone: \"2027-03-06 22:00 Europe/Berlin\"")
	cmd.Flags().StringVar(&v.Expires, "expires", "", "not after this `time`, or this long after --at or now, or never (default 4h, except in a wave with windows)")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		// A mistake in the times is reported with the other flags'.
		approval, failure := v.Approval(time.Now())
		if failure == nil && v.Expires == "" && !approval.At.IsZero() && time.Since(approval.At) >= api.DefaultExpiry {
			return usagef("--at is more than %s ago, so the approval would have expired: check the date, or leave it out", present.Length(api.DefaultExpiry))
		}
		return nil
	}
	return cmd
}

func (a *app) withdrawCommand() *cobra.Command {
	return a.decisionCommand(&verb{}, "withdraw ID", "Take back an approval", decision{signal: api.SignalWithdraw, ahead: true})
}

func (a *app) cancelCommand() *cobra.Command {
	return a.decisionCommand(&verb{}, "cancel ID", "Undo an import or a wave before its commit and restore the sources, or end a rehearsal",
		decision{signal: api.SignalCancel, question: "Discard the copy of %s and restore it?", outcome: api.PhaseCanceled, ahead: true})
}

func (a *app) acceptCommand() *cobra.Command {
	return a.decisionCommand(&verb{}, "accept ID", "Keep a target that has not passed verification",
		decision{signal: api.SignalAccept, question: "Keep the unverified target of %s?", outcome: api.PhaseSucceeded})
}

func (a *app) pauseCommand() *cobra.Command {
	return a.decisionCommand(&verb{}, "pause WAVE", "Stop a wave's admissions; cutovers that have begun go on",
		decision{signal: api.SignalPause, wavesOnly: true})
}

func (a *app) resumeCommand() *cobra.Command {
	return a.decisionCommand(&verb{}, "resume WAVE", "End a pause or a deferral, and renew a spent failure budget",
		decision{signal: api.SignalResume, wavesOnly: true})
}

func (a *app) deferCommand() *cobra.Command {
	var v verb
	cmd := a.decisionCommand(&v, "defer WAVE", "Put cutovers off until the window after the open or next one",
		decision{signal: api.SignalDefer, wavesOnly: true})
	cmd.Flags().StringVar(&v.At, "at", "", "until this `time` instead, with an offset or zone")
	return cmd
}

func (a *app) decisionCommand(v *verb, use, short string, d decision) *cobra.Command {
	cmd := a.verb(v, use, short, func(ctx context.Context, c *starter.Client, id string) error {
		run, err := c.Find(ctx, id)
		switch {
		case v.firing != "" || d.ahead && err != nil && awaitsFirstFiring(ctx, c, id):
			if err := a.decideFiring(ctx, c, id, v, d.signal); err != nil {
				return errors.Join(err, a.printWaveRefusal(api.WaveStatus{ID: id}, err))
			}
			return nil
		case err != nil:
			return a.refuse(api.ImportStatus{ID: id}, err)
		case run.Rehearsal:
			return a.cancelRehearsal(ctx, c, run, v, d.signal)
		case run.Wave:
			defer a.warnOfSchedule(ctx, c, id)
			return a.decideWithRetries(ctx, c, id, run, v, d)
		case v.App+v.VM != "" || d.wavesOnly:
			return usagef("%s is an import, and only a wave takes pause, resume, defer, --app and --vm", id)
		}
		return a.decideImport(ctx, c, run, v, d)
	})
	v.scopeFlags(cmd)
	if d.ahead {
		cmd.Flags().StringVar(&v.firing, "firing", "", "read ID as a schedule, and decide for the wave that it will start at this `time`, or next")
	}
	if d.outcome != "" {
		v.detachFlag(cmd)
	}
	return cmd
}

// decideImport asks, sends a decision to an import, and follows it to the outcome if there is one.
func (a *app) decideImport(ctx context.Context, c *starter.Client, run starter.Run, v *verb, d decision) error {
	before, known, err := statusBefore(ctx, c, run, d.signal, c.Status)
	if !known {
		before = api.ImportStatus{ID: run.WorkflowID, Source: api.Source{Name: run.WorkflowID}}
	}
	switch {
	case err != nil:
		return err
	case unrecovered(before):
		return a.refuse(before, before.Error)
	case d.outcome != "" && before.Phase == d.outcome:
		return a.printStatus(before)
	case !v.yes && d.question != "" && !before.Phase.Ended():
		if err := a.confirm(ctx, fmt.Sprintf(d.question, present.Source(before.Source))); err != nil {
			return err
		}
	}
	after, err := c.Decide(ctx, run, d.signal, v.Decision)
	switch {
	case errors.Is(err, starter.ErrQueued):
		return a.printQueued(run, d.signal)
	case err != nil:
		if !known {
			before, _ = c.Status(ctx, run) // the refusal is the error to report
		}
		return a.refuse(before, err)
	case d.outcome == "" || v.detach:
		return a.printStatus(after)
	}
	return a.follow(ctx, c, run, endsAs(d.outcome, api.PhaseFailed))
}
