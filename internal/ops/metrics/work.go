package metrics

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
)

// convertingFrom is the percentage from which CDI may rest for long, to convert an image.
const convertingFrom = 99

// importing are the workflows whose failure is that of one VM.
var importing = []string{api.WorkflowImportVM, api.WorkflowUpload, api.WorkflowRollback, api.WorkflowRecover}

// Work is a worker's interceptor that counts what passes through that worker.
type Work struct {
	interceptor.WorkerInterceptorBase
	copying  []string
	bytes    prometheus.Counter
	failures *prometheus.CounterVec

	mu     sync.Mutex
	copies map[*copyWatcher]bool
}

// NewWork returns the interceptor, and the collectors of what it counts. copying names the activities during which bytes must move.
func NewWork(copying []string) (*Work, []prometheus.Collector) {
	w := &Work{
		copying:  copying,
		copies:   map[*copyWatcher]bool{},
		bytes:    prometheus.NewCounter(prometheus.CounterOpts{Name: "vmferry_transferred_bytes_total", Help: "Disk bytes that this worker has seen copied."}),
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "vmferry_failures_total", Help: "Imports that ended with an error in this worker, refusals included."}, []string{"code"}),
	}
	idle := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "vmferry_copy_idle_seconds", Help: "The longest time for which a copy that this worker follows has made no progress.",
	}, func() float64 { return w.longestRest(time.Now()).Seconds() })
	return w, []prometheus.Collector{w.bytes, w.failures, idle}
}

func (w *Work) longestRest(now time.Time) (longest time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for c := range w.copies {
		if c.progress == nil || c.progress.Percent < convertingFrom {
			longest = max(longest, now.Sub(c.movedAt))
		}
	}
	return longest
}

// InterceptActivity follows the heartbeats of copies.
func (w *Work) InterceptActivity(ctx context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	if !slices.Contains(w.copying, activity.GetInfo(ctx).ActivityType.Name) {
		return next
	}
	return &copyWatcher{ActivityInboundInterceptorBase: interceptor.ActivityInboundInterceptorBase{Next: next}, work: w, movedAt: time.Now()}
}

// copyWatcher is one execution of a copying activity. Work's lock guards its fields.
type copyWatcher struct {
	interceptor.ActivityInboundInterceptorBase
	work     *Work
	progress *api.Progress
	movedAt  time.Time
}

func (c *copyWatcher) Init(outbound interceptor.ActivityOutboundInterceptor) error {
	return c.Next.Init(&heartbeats{interceptor.ActivityOutboundInterceptorBase{Next: outbound}, c})
}

func (c *copyWatcher) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	c.work.mu.Lock()
	c.work.copies[c] = true
	c.work.mu.Unlock()
	defer func() {
		c.work.mu.Lock()
		defer c.work.mu.Unlock()
		delete(c.work.copies, c)
	}()
	return c.Next.ExecuteActivity(ctx, in)
}

// note takes the first report only as a starting point, since another worker may have counted up to there.
func (c *copyWatcher) note(progress api.Progress, now time.Time) {
	c.work.mu.Lock()
	defer c.work.mu.Unlock()
	if c.progress != nil && progress.Bytes > c.progress.Bytes {
		c.work.bytes.Add(float64(progress.Bytes - c.progress.Bytes))
		c.movedAt = now
	}
	c.progress = &progress
}

type heartbeats struct {
	interceptor.ActivityOutboundInterceptorBase
	of *copyWatcher
}

func (h *heartbeats) RecordHeartbeat(ctx context.Context, details ...any) {
	for _, detail := range details {
		if beat, ok := detail.(*api.Heartbeat); ok && beat.Progress != nil {
			h.of.note(*beat.Progress, time.Now())
		}
	}
	h.Next.RecordHeartbeat(ctx, details...)
}

// InterceptWorkflow counts failures. It issues no command, so histories are the same without it.
func (w *Work) InterceptWorkflow(ctx workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	if !slices.Contains(importing, workflow.GetInfo(ctx).WorkflowType.Name) {
		return next
	}
	return &failureCounter{interceptor.WorkflowInboundInterceptorBase{Next: next}, w}
}

type failureCounter struct {
	interceptor.WorkflowInboundInterceptorBase
	work *Work
}

func (f *failureCounter) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	result, err := f.Next.ExecuteWorkflow(ctx, in)
	// A query of a closed import replays it to its end.
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && !workflow.IsReplaying(ctx) {
		f.work.failures.WithLabelValues(failure.Type()).Inc()
	}
	return result, err
}
