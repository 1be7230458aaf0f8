package worker

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
)

// waitGrace is how long an activity on the queue of waits may go on in a worker that stops.
const waitGrace = time.Second

// drainer hands waits over to another worker at once, and lets direct copies go on. A download
// from ESXi cannot be resumed, so another worker would begin each disk anew, with the source off.
type drainer struct {
	interceptor.WorkerInterceptorBase
}

func (*drainer) InterceptActivity(ctx context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	if activity.GetInfo(ctx).ActivityType.Name == "CopyDisks" {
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
