package cutover

import (
	"context"
	"slices"
	"time"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
)

func noteStart(ctx context.Context, imp *execution.Import) error {
	return imp.Update(ctx, func(rec *record.Record) {
		if rec.Verification.StartedAt.IsZero() {
			rec.Verification.StartedAt = time.Now().UTC()
			rec.Log(record.TargetStarted, api.Decision{})
		}
	})
}

// noteChecks records a look at a running target. It writes only when a check passes or fails for the first time since it did the other.
func noteChecks(ctx context.Context, imp *execution.Import, running time.Time, results []record.CheckResult, verified bool) error {
	differs := func(v record.Verification, result record.CheckResult) bool {
		known := v.Result(result.Check)
		return known.At.IsZero() || (known.Failure == "") != (result.Failure == "")
	}
	if v := imp.Record.Verification; !verified && !v.RunningAt.IsZero() && !slices.ContainsFunc(results, func(r record.CheckResult) bool { return differs(v, r) }) {
		return nil
	}
	return imp.Update(ctx, func(rec *record.Record) {
		v := &rec.Verification
		if rec.GoingBack || !v.VerifiedAt.IsZero() {
			return
		}
		if v.RunningAt.IsZero() {
			v.RunningAt = running
			rec.LogAt(running, "target running", api.Decision{})
		}
		for _, result := range results {
			if !differs(*v, result) {
				continue
			}
			what := "check " + string(result.Check) + " passed"
			if result.Failure != "" {
				what = "check " + string(result.Check) + " failed"
			}
			// A check that flaps for days must not push the cutover out of the timeline.
			if !slices.ContainsFunc(rec.Timeline, func(e record.Event) bool { return e.What == what }) {
				rec.LogAt(result.At, what, api.Decision{Reason: result.Failure})
			}
			v.Checks = append(slices.DeleteFunc(v.Checks, func(c record.CheckResult) bool { return c.Check == result.Check }), result)
		}
		if verified {
			v.VerifiedAt = time.Now().UTC()
			rec.Log(record.TargetVerified, api.Decision{})
		}
	})
}
