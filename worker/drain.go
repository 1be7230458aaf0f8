package worker

import (
	"context"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
)

// waitGrace is how long an activity on the queue of waits may go on in a worker that stops.
const waitGrace = time.Second

// drainer hands waits over to another worker at once, and lets those activities go on that another would have to begin anew.
type drainer struct {
	interceptor.WorkerInterceptorBase
	draining []string
}

func (d *drainer) InterceptActivity(ctx context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	if slices.Contains(d.draining, activity.GetInfo(ctx).ActivityType.Name) {
		return next
	}
	return &yielding{interceptor.ActivityInboundInterceptorBase{Next: next}}
}

type yielding struct {
	interceptor.ActivityInboundInterceptorBase
}

func (y *yielding) ExecuteActivity(parent context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	ctx, interrupt := context.WithCancel(parent)
	defer interrupt()
	go func() {
		select {
		case <-activity.GetWorkerStopChannel(parent):
			time.AfterFunc(waitGrace, interrupt)
		case <-ctx.Done():
		}
	}()
	return y.Next.ExecuteActivity(ctx, in)
}
