package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	workflowpb "go.temporal.io/api/workflow/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab/estate"
)

func (w *world) execution(id string) *workflowpb.WorkflowExecutionInfo {
	return must(w.temporal.DescribeWorkflow(w.b.Context(), id, ""))(w.b).RawResponse.GetWorkflowExecutionInfo()
}

func (w *world) events(id string) int64 { return w.execution(id).GetHistoryLength() }

func (w *world) requestsInAMinute() float64 {
	before := w.usage()
	time.Sleep(time.Minute)
	return w.usage().since(before).requests()
}

// BenchmarkOneImport counts what cold imports cost while they wait for approval, and the events of one that is then approved.
func BenchmarkOneImport(b *testing.B) {
	w := up(b, build(b), estate.Estate{VMs: fleet(21, 2)})
	// The baseline is a worker that has imported a VM, and so has all of its watches open.
	first, waiting := input(w.Estate.VMs[0].Name), w.Estate.VMs[1:]
	first.Cutover = api.CutoverAuto
	must(w.starter.StartImport(b.Context(), first.VM, first))(b)
	require.NoError(b, w.succeeds(first.VM))
	require.Positive(b, w.usage().vcenter, "the worker's calls are counted")
	baseline := w.requestsInAMinute()

	for _, vm := range waiting {
		must(w.starter.StartImport(b.Context(), vm.Name, input(vm.Name)))(b)
	}
	for _, vm := range waiting {
		w.awaitApproval(vm.Name)
	}
	b.ReportMetric(max(0, w.requestsInAMinute()-baseline)/float64(len(waiting)), "idle-requests")
	b.ReportMetric(baseline, "baseline-requests/min")

	w.approve(waiting[0].Name)
	require.NoError(b, w.succeeds(waiting[0].Name))
	b.ReportMetric(float64(w.events(waiting[0].Name)), "history-events")
	b.ReportMetric(float64(w.events(first.VM)), "auto-events")
	b.Logf("its history has %d bytes", w.execution(waiting[0].Name).GetHistorySizeBytes())
}
