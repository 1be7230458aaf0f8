package main

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/k8sclient"
)

// BenchmarkRebinding times five direct imports of two disks, from when CDI has filled the last staged volume until
// the VMInstance is created. All that copying into staging adds to their downtime lies in between.
func BenchmarkRebinding(b *testing.B) {
	w := up(b, build(b), estate.Estate{Delay: estate.Duration(3 * time.Second), VMs: fleet(5, 2)})
	defer w.close()
	var mu sync.Mutex
	full, spans := map[string]bool{}, map[string]*span{}
	control.Watch(w.Cluster, control.DataVolumes).OnChange(func(volume *control.DataVolume) {
		mu.Lock()
		defer mu.Unlock()
		if volume.Namespace == lab.StagingNamespace && volume.Status.Phase == "Succeeded" && !full[volume.Name] {
			full[volume.Name], spans[volume.Labels[k8sclient.OwnerLabel]] = true, &span{from: time.Now()}
		}
	})
	control.Watch(w.Cluster, releases).OnChange(func(r *release) {
		mu.Lock()
		defer mu.Unlock()
		if s := spans[r.Labels["apps.cozystack.io-"+k8sclient.OwnerLabel]]; s != nil && s.to.IsZero() && strings.HasPrefix(r.Name, "vm-instance-") {
			s.to = time.Now()
		}
	})
	for _, vm := range w.Estate.VMs {
		in := input(vm.Name)
		in.Engine, in.Cutover = api.EngineDirect, api.CutoverAuto
		must(w.starter.StartImport(b.Context(), vm.Name, in))(b)
		require.NoError(b, w.succeeds(vm.Name))
	}

	mu.Lock()
	defer mu.Unlock()
	var seconds []float64
	for _, s := range spans {
		require.False(b, s.to.IsZero(), "a VMInstance was not seen")
		seconds = append(seconds, s.to.Sub(s.from).Seconds())
	}
	require.Len(b, seconds, len(w.Estate.VMs))
	slices.Sort(seconds)
	b.ReportMetric(seconds[2], "rebinding")
	b.ReportMetric(seconds[4], "longest-s")
}
