package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/worker"
)

// staller is a worker that never begins a shutdown, and so leaves each one scheduled when it stops.
type staller struct {
	interceptor.InterceptorBase
	// stalled holds the ids of the imports that have come so far.
	stalled sync.Map
}

type stalling struct {
	interceptor.ActivityInboundInterceptorBase
	*staller
}

func (s *staller) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &stalling{interceptor.ActivityInboundInterceptorBase{Next: next}, s}
}

func (s *stalling) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	if info := activity.GetInfo(ctx); info.ActivityType.Name == "RequestShutdown" {
		s.stalled.Store(info.WorkflowExecution.ID, true)
		for {
			select {
			case <-activity.GetWorkerStopChannel(ctx):
				return nil, fmt.Errorf("the worker stopped before it began %s", info.ActivityType.Name)
			case <-time.After(200 * time.Millisecond):
				activity.RecordHeartbeat(ctx)
			}
		}
	}
	return s.Next.ExecuteActivity(ctx, in)
}

func (s *staller) start(t *testing.T, w *world) (stop func()) {
	options := w.clientOptions()
	options.Interceptors = []interceptor.ClientInterceptor{s}
	temporal := must(client.Dial(options))(t)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() {
		stopped <- worker.Run(ctx, worker.Options{Temporal: temporal, Kube: w.WorkerConfig, InventoryURL: w.InventoryURL, InventoryCAFile: w.Path("ca.crt"), Deadlines: w.Deadlines()})
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		defer temporal.Close()
		require.NoError(t, <-stopped)
	})
	t.Cleanup(stop)
	return stop
}

// holdsAreQueuedWithNoWorker needs a lab in which no worker runs.
func holdsAreQueuedWithNoWorker(t *testing.T, w *world) {
	var first staller
	stop := first.start(t, w)
	timed, withdrawn, canceled := w.subject(t, estate.VM{}), w.subject(t, estate.VM{}), w.subject(t, estate.VM{})
	paused, deferred := w.newWave(t), w.newWave(t)
	member, app := paused.alone(one...)[0], deferred.app(api.App{Name: "shop"}, one, one)
	paused.start()
	deferred.start()
	withdrawn.ok(withdrawn.auto("--detach")...)
	canceled.ok(canceled.auto("--detach")...)
	timed.start()
	eventually(t, func() error {
		for _, s := range []*subject{withdrawn, canceled, member, app[1][0]} {
			if _, stalled := first.stalled.Load(s.id); !stalled {
				return fmt.Errorf("the shutdown of %s is not scheduled", s.id)
			}
		}
		return nil
	})
	// The commands below wait longer than this for a worker.
	timed.ok("approve", timed.id, "--at", time.Now().Add(8*time.Second).Format(time.RFC3339))
	stop()

	var commands sync.WaitGroup
	for _, command := range []string{"withdraw " + timed.id, "withdraw " + withdrawn.id, "cancel " + canceled.id, "pause " + paused.Name, "defer " + deferred.Name} {
		commands.Go(func() {
			o := w.command(t, "", vmferry, strings.Fields(command)...)
			assert.Zero(t, o.exit, o)
			assert.Contains(t, o.stdout, "is queued")
		})
	}
	commands.Wait()
	require.False(t, t.Failed())
	w.startWorker(t, "second")

	timed.awaitNotice("was withdrawn")
	withdrawn.awaitNotice("held back before it was requested")
	member.awaitNotice("held back before it was requested")
	canceled.await(api.PhaseCanceled)
	deferred.ends(api.PhaseCanceled)
	for _, s := range []*subject{timed, withdrawn, canceled, member, app[0][0], app[1][0]} {
		assert.Zero(t, s.events("VmPoweredOffEvent"), s.id)
	}

	paused.exits(0, "resume", paused.Name)
	withdrawn.ok("approve", withdrawn.id)
	paused.ends(api.PhaseSucceeded)
	withdrawn.await(api.PhaseSucceeded)
	assert.True(t, timed.on())
}
