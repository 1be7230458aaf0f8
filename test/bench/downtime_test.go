package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/estate"
)

// polling makes every wait deaf to watches, and has it look again after 20 seconds.
var polling = change{"activities/execution/wait.go", "select {", "changed, d.Hint, pause = nil, nil, 20*time.Second; select {"}

// warmEstate has no refresh of a copy fall into a cutover.
func warmEstate(count int) estate.Estate {
	return estate.Estate{Delay: estate.Duration(3 * time.Second), PrecopyInterval: estate.Duration(time.Hour), VMs: fleet(count, 2)}
}

// medianOfFive approves five warm imports ten seconds apart.
func medianOfFive(b *testing.B, program string) cutover {
	w := up(b, program, warmEstate(5))
	defer w.close()
	watch := w.stopwatch()
	for _, vm := range w.Estate.VMs {
		in := input(vm.Name)
		in.Warm = true
		must(w.starter.StartImport(b.Context(), vm.Name, in))(b)
	}
	for _, vm := range w.Estate.VMs {
		w.awaitApproval(vm.Name)
	}
	for _, vm := range w.Estate.VMs {
		w.approve(vm.Name)
		time.Sleep(10 * time.Second)
	}
	for _, vm := range w.Estate.VMs {
		require.NoError(b, w.succeeds(vm.Name))
	}
	return w.cutovers(watch)[2]
}

func report(b *testing.B, unit string, c cutover) {
	b.Log(c)
	b.ReportMetric(c.ratio(), unit)
	b.ReportMetric(c.down().Seconds(), "down-s")
	b.ReportMetric(c.ours().Seconds(), "ours-s")
}

func BenchmarkDowntime(b *testing.B) {
	report(b, "downtime", medianOfFive(b, build(b)))
	if *forkliftController == "" {
		polled := medianOfFive(b, build(b, polling))
		b.Log("polled:", polled)
		b.ReportMetric(polled.ratio(), "polled")
		b.ReportMetric(polled.down().Seconds(), "polled-down-s")
	}
}

// BenchmarkFiftyAtOnce approves a wave whose first copies are all done.
func BenchmarkFiftyAtOnce(b *testing.B) {
	const count = 50
	w := up(b, build(b), warmEstate(count))
	watch, doc := w.stopwatch(), wave("fifty", w.Estate.VMs)
	doc.MaxConcurrent, doc.Defaults.Warm = count, new(true)
	must(w.starter.StartWave(b.Context(), doc.Name, doc))(b)
	for id := range w.VCenter.Entities("VirtualMachine") {
		w.awaitApproval(api.ImportID(lab.Source, id))
	}
	load := w.load()
	w.approve(doc.Name)
	require.NoError(b, w.succeeds(doc.Name))
	b.Log(load())
	all := w.cutovers(watch)
	for _, c := range all {
		for _, other := range all {
			require.True(b, c.from.Before(other.to), "all were down at once")
		}
	}
	b.Log("median:", all[count/2])
	report(b, "downtime-50", all[(count*95+99)/100-1])
}
