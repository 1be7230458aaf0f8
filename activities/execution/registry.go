package execution

import (
	"context"

	"go.temporal.io/sdk/activity"

	"github.com/vmferry/vmferry/activities"
)

// Registry collects the activities of one worker.
type Registry struct {
	Worker     *Worker
	Activities []*Registered
}

// Registered is an activity as Temporal's SDK takes it.
type Registered struct {
	Name string
	Func any
	// MovesBytes marks an activity whose heartbeats tell of a copy, for the metrics.
	MovesBytes bool
	// Drains marks one that goes on in a worker that is stopping, because another would have to begin anew.
	Drains bool
	Pulse  Pulse
}

// Define registers an activity that holds no record, or that takes one itself.
func Define[In, Out any](r *Registry, d activities.Definition[In, Out], do func(context.Context, *Run, In) (Out, error)) *Registered {
	registered := &Registered{Name: d.Name}
	execute := func(ctx context.Context, in In) (Out, error) {
		var ref activities.Ref
		if referrer, ok := any(in).(activities.Referrer); ok {
			ref = referrer.Reference()
		}
		run, stop := r.Worker.begin(ctx, ref, registered.Pulse)
		defer stop()
		result, err := do(ctx, run, in)
		return result, run.classify(ctx, err, int(activity.GetInfo(ctx).Attempt))
	}
	registered.Func = execute
	if _, none := any(*new(Out)).(activities.None); none {
		// Histories then hold no result at all.
		registered.Func = func(ctx context.Context, in In) error {
			_, err := execute(ctx, in)
			return err
		}
	}
	r.Activities = append(r.Activities, registered)
	return registered
}

// DefineOnRecord registers an activity that may run only while its workflow holds the record.
func DefineOnRecord[In activities.Referrer, Out any](r *Registry, d activities.Definition[In, Out], way Direction, do func(context.Context, *Import, In) (Out, error)) *Registered {
	return Define(r, d, func(ctx context.Context, run *Run, in In) (result Out, err error) {
		imp, err := run.open(ctx, way)
		if err != nil {
			return result, err
		}
		return do(ctx, imp, in)
	})
}

// NoResult fits a function that returns only an error to Define or DefineOnRecord.
func NoResult[Env, In any](do func(context.Context, Env, In) error) func(context.Context, Env, In) (activities.None, error) {
	return func(ctx context.Context, env Env, in In) (activities.None, error) {
		return activities.None{}, do(ctx, env, in)
	}
}
