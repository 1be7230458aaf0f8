package main

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
)

var (
	sizingVMs     = flag.Int("sizing.vms", 500, "the size of BenchmarkSizing's estate")
	sizingWorkers = flag.Int("sizing.workers", 2, "the number of its workers")
)

// tenantVMs keeps the size of a namespace the same, whatever the size of the estate.
const tenantVMs = 50

// placed returns the options of each VM. One in four goes through Forklift, and the rest are streamed.
func (w *world) placed() (vms []api.WaveVM) {
	var tenant string
	for i, vm := range w.Estate.VMs {
		if i%tenantVMs == 0 {
			tenant = w.addTenant(fmt.Sprint("tenant-", i/tenantVMs))
		}
		options := api.WaveOptions{Namespace: tenant, Engine: api.EngineDirect}
		if i%4 == 0 {
			options.Engine = api.EngineForklift
		}
		vms = append(vms, api.WaveVM{VM: vm.Name, WaveOptions: options})
	}
	return vms
}

// moveEstate imports every VM cold, and returns what the workers took. Nine tenths go in waves, which all run at once
// and share 16 imports in flight. The rest go as single imports by name, four at a time.
func moveEstate(b *testing.B, program string, count, workers int) usage {
	w := up(b, program, estate.Estate{VMs: fleet(count, 1)})
	defer w.close()
	for range workers - 1 {
		w.addWorker()
	}
	all := w.placed()
	singles, inWaves := all[:count/10], all[count/10:]
	waves := (len(inWaves) + api.MaxWaveVMs - 1) / api.MaxWaveVMs
	before, began, load := w.usage(), time.Now(), w.load()
	var names []string
	for vms := range slices.Chunk(inWaves, (len(inWaves)+waves-1)/waves) {
		doc := wave(fmt.Sprint("wave-", len(names)+1), nil)
		doc.VMs, doc.Cutover, doc.MaxConcurrent = vms, api.CutoverAuto, max(1, 16/waves)
		must(w.starter.StartWave(b.Context(), doc.Name, doc))(b)
		names = append(names, doc.Name)
	}
	var group errgroup.Group
	group.SetLimit(4)
	for _, vm := range singles {
		group.Go(func() error {
			in := input(vm.VM)
			in.Namespace, in.Engine, in.Cutover = vm.Namespace, vm.Engine, api.CutoverAuto
			if _, err := w.starter.StartImport(b.Context(), vm.VM, in); err != nil {
				return err
			}
			return w.succeeds(vm.VM)
		})
	}
	require.NoError(b, group.Wait())
	for _, name := range names {
		require.NoError(b, w.succeeds(name))
	}
	used := w.usage().since(before)
	b.Log(load())
	require.Len(b, must(control.VMIs.In(w.Cluster.Kube, "").List(b.Context(), ""))(b), count, "running targets")
	b.Logf("%d VMs in %.0f s; for each, %s of the workers' CPU, %.1f requests to Kubernetes and %.1f to vCenter; %d events in the first wave",
		count, time.Since(began).Seconds(), used.cpu/time.Duration(count), used.kubernetes/float64(count), used.vcenter/float64(count), w.events(names[0]))
	return used
}

func BenchmarkScale(b *testing.B) {
	const few, many = 200, 2000
	program := build(b)
	small, large := moveEstate(b, program, few, 1), moveEstate(b, program, many, 1)
	smallCPU, largeCPU := small.cpu.Seconds()*1000/few, large.cpu.Seconds()*1000/many
	b.ReportMetric(largeCPU/smallCPU, "scale-cpu")
	b.ReportMetric(smallCPU, "small-cpu-ms/VM")
	b.ReportMetric(largeCPU, "large-cpu-ms/VM")
	b.ReportMetric(large.requests()/many/(small.requests()/few), "scale-requests")
	b.ReportMetric(small.requests()/few, "small-requests/VM")
	b.ReportMetric(large.requests()/many, "large-requests/VM")
	b.ReportMetric(large.peakMiB, "worker-mib")
	b.ReportMetric(small.peakMiB, "small-mib")
}

// BenchmarkSizing is one such run, for trying other numbers of workers or, with -temporal, another database.
func BenchmarkSizing(b *testing.B) {
	used := moveEstate(b, build(b), *sizingVMs, *sizingWorkers)
	b.ReportMetric(used.cpu.Seconds()*1000/float64(*sizingVMs), "cpu-ms/VM")
	b.ReportMetric(used.peakMiB, "worker-mib")
}
