package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/k8sclient"
	"github.com/vmferry/vmferry/starter"
)

var idleWindow = flag.Duration("idle.window", 10*time.Minute, "how long BenchmarkIdleActions counts")

// meter is a proxy before Temporal. It counts, for each workflow, what Temporal Cloud would bill.
type meter struct {
	address string

	mu      sync.Mutex
	actions map[string]float64
	// owners has the workflow id of each task token.
	owners map[string]string
}

func (w *world) startMeter() *meter {
	m := &meter{actions: map[string]float64{}, owners: map[string]string{}}
	behind := must(grpc.NewClient(w.TemporalAddress, grpc.WithTransportCredentials(insecure.NewCredentials())))(w.b)
	proxy := must(client.NewWorkflowServiceProxyServer(client.WorkflowServiceProxyOptions{Client: workflowservice.NewWorkflowServiceClient(behind)}))(w.b)
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, pass grpc.UnaryHandler) (any, error) {
		headers, _ := metadata.FromIncomingContext(ctx)
		reply, err := pass(metadata.NewOutgoingContext(ctx, metadata.MD{"client-name": headers["client-name"], "client-version": headers["client-version"]}), request)
		m.count(request, reply)
		return reply, err
	}))
	workflowservice.RegisterWorkflowServiceServer(server, proxy)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(w.b)
	go func() { _ = server.Serve(listener) }()
	w.b.Cleanup(func() {
		server.Stop()
		_ = behind.Close()
	})
	m.address = listener.Addr().String()
	return m
}

// count takes every command of a workflow for an action, which is a few more than are billed.
func (m *meter) count(request, reply any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch task := reply.(type) {
	case *workflowservice.PollWorkflowTaskQueueResponse:
		m.owners[string(task.GetTaskToken())] = task.GetWorkflowExecution().GetWorkflowId()
	case *workflowservice.PollActivityTaskQueueResponse:
		m.owners[string(task.GetTaskToken())] = task.GetWorkflowExecution().GetWorkflowId()
		if task.GetAttempt() > 1 {
			m.actions[task.GetWorkflowExecution().GetWorkflowId()]++
		}
	}
	switch r := request.(type) {
	case *workflowservice.RecordActivityTaskHeartbeatRequest:
		m.actions[m.owners[string(r.GetTaskToken())]]++
	case *workflowservice.RespondWorkflowTaskCompletedRequest:
		m.actions[m.owners[string(r.GetTaskToken())]] += float64(len(r.GetCommands()))
	case *workflowservice.QueryWorkflowRequest:
		m.actions[r.GetExecution().GetWorkflowId()]++
	case *workflowservice.SignalWorkflowExecutionRequest:
		m.actions[r.GetWorkflowExecution().GetWorkflowId()]++
	case *workflowservice.UpdateWorkflowExecutionRequest:
		m.actions[r.GetWorkflowExecution().GetWorkflowId()]++
	}
}

// perDay counts for the window, and scales that to a day.
func (m *meter) perDay() map[string]float64 {
	m.mu.Lock()
	clear(m.actions)
	m.mu.Unlock()
	time.Sleep(*idleWindow)
	m.mu.Lock()
	defer m.mu.Unlock()
	daily := maps.Clone(m.actions)
	for id := range daily {
		daily[id] *= float64(24*time.Hour) / float64(*idleWindow)
	}
	return daily
}

// awaitActivity returns when a workflow runs an activity.
func (w *world) awaitActivity(id, name string) {
	require.Eventually(w.b, func() bool {
		described, err := w.temporal.DescribeWorkflow(w.b.Context(), id, "")
		if err != nil {
			return false
		}
		for _, pending := range described.RawResponse.GetPendingActivities() {
			if pending.GetActivityType().GetName() == name && pending.GetState() == enumspb.PENDING_ACTIVITY_STATE_STARTED {
				return true
			}
		}
		return false
	}, patience, time.Second, "%s in %s", name, id)
}

// BenchmarkIdleActions counts what Temporal Cloud would bill for warm imports that wait in each of the ways that they can. The row is the dearest of them.
func BenchmarkIdleActions(b *testing.B) {
	vms := fleet(7, 1)
	alone, watched, db, web, hog, queuedDB, queuedWeb := &vms[0], &vms[1], &vms[2], &vms[3], &vms[4], &vms[5], &vms[6]
	hog.CopyTime, queuedDB.Host, queuedWeb.Host = estate.Duration(3*time.Hour), hog.Host, hog.Host
	w := up(b, build(b), estate.Estate{VMs: vms, PrecopyInterval: estate.Duration(time.Hour)})
	m := w.startMeter()
	w.workers[0].Stop()
	w.workers = nil
	w.addWorker("TEMPORAL_ADDRESS=" + m.address)
	must(k8sclient.Secrets.In(w.Cluster.Kube, lab.ControlNamespace).Merge(b.Context(), "source-"+lab.Source, `{"stringData":{"maxDisksPerHost":"2"}}`))(b)
	id := func(vm *estate.VM) string {
		for id, name := range w.VCenter.Entities("VirtualMachine") {
			if name == vm.Name {
				return api.ImportID(lab.Source, id)
			}
		}
		return ""
	}
	startWarm := func(vm *estate.VM) {
		in := input(vm.Name)
		in.Warm = true
		must(w.starter.StartImport(b.Context(), id(vm), in))(b)
	}
	startApp := func(name string, first, second *estate.VM) {
		doc := wave(name, nil)
		doc.Defaults.Warm, doc.Apps = new(true), []api.App{{Name: name, Tiers: [][]api.WaveVM{{{VM: first.Name}}, {{VM: second.Name}}}}}
		must(w.starter.StartWave(b.Context(), name, doc))(b)
	}
	startWarm(alone)
	startWarm(watched)
	startApp("resting", db, web)
	startApp("queued", queuedDB, queuedWeb)
	for _, vm := range []*estate.VM{alone, watched, db, web, queuedDB, queuedWeb} {
		w.awaitActivity(id(vm), "WaitForRefresh")
	}
	// An endless first copy takes one of the host's two slots, and the approved app needs both.
	startWarm(hog)
	w.awaitActivity(id(hog), "WaitForCopy")
	w.approve("queued")
	w.awaitActivity(id(queuedDB), "WaitForSlots")
	w.awaitActivity(id(queuedWeb), "WaitForSlots")

	metered := must(client.Dial(client.Options{HostPort: m.address, Logger: silent}))(b)
	defer metered.Close()
	watching, stop := context.WithCancel(b.Context())
	defer stop()
	go func() {
		_, _ = starter.New(metered).Watch(watching, starter.Run{WorkflowID: id(watched)}, func(api.ImportStatus) {})
	}()
	time.Sleep(time.Minute) // for the wave to hear of the queue
	daily := m.perDay()
	var lines []string
	for _, vm := range vms {
		lines = append(lines, fmt.Sprintf("%s %.0f", vm.Name, daily[id(&vm)]))
	}
	b.Logf("actions a day: %s; waves: resting %.0f, queued %.0f", strings.Join(lines, ", "), daily["resting"], daily["queued"])
	require.Positive(b, daily[id(alone)], "heartbeats are counted")
	require.Zero(b, daily[""], "every action has its workflow")
	member, queued := max(daily[id(db)], daily[id(web)]), max(daily[id(queuedDB)], daily[id(queuedWeb)])
	b.ReportMetric(max(daily[id(alone)], daily[id(watched)], member, queued), "idle-actions")
	b.ReportMetric(daily[id(alone)], "alone")
	b.ReportMetric(daily[id(watched)], "watched")
	b.ReportMetric(member, "in-app")
	b.ReportMetric(queued, "for-slots")
	b.ReportMetric(max(daily["resting"], daily["queued"]), "wave")

	// None of that may cost a cancel its speed.
	var slowest time.Duration
	for _, canceled := range []string{id(alone), id(queuedDB)} {
		began := time.Now()
		require.NoError(b, w.temporal.SignalWorkflow(b.Context(), canceled, "", api.SignalCancel, nil))
		require.Error(b, w.succeeds(canceled))
		slowest = max(slowest, time.Since(began))
	}
	b.ReportMetric(slowest.Seconds(), "cancel-s")
}
