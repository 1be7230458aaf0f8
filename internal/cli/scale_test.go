package cli

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/testkit/sampleestate"
)

// scale reports how much longer a command takes on an estate ten times the size, and the most memory that it then holds.
func scale(b *testing.B, small int, args func(dir string) []string) {
	var commands [2][]string
	for i, n := range []int{small, 10 * small} {
		vms, dir := sampleestate.Estate(n), b.TempDir()
		export := sampleestate.NewExport(vms)
		require.NoError(b, export.WriteFolder(filepath.Join(dir, "csv")))
		require.NoError(b, export.WriteWorkbook(filepath.Join(dir, "all.xlsx")))
		require.NoError(b, os.WriteFile(filepath.Join(dir, "apps.csv"), sampleestate.CSV(sampleestate.WaveSheet(vms)), 0o600))
		commands[i] = args(dir)
	}
	var took [2]time.Duration
	var peak uint64
	for b.Loop() {
		// The small estate is run more often, so that a stray pause weighs on both alike.
		for _, i := range []int{0, 0, 0, 1, 0, 0} {
			runtime.GC() // twice in all, which empties the pools that hold the last run's buffers
			debug.FreeOSMemory()
			done, began := make(chan int), time.Now()
			go func() { done <- Main(b.Context(), commands[i], nil, io.Discard, io.Discard) }()
			peak = max(peak, peakUntil(b, done))
			took[i] += time.Since(began)
		}
	}
	b.ReportMetric(5*took[1].Seconds()/took[0].Seconds(), "times")
	b.ReportMetric(took[1].Seconds()/float64(b.N), "s/large")
	b.ReportMetric(float64(peak>>20), "peak-MiB")
}

func peakUntil(b *testing.B, done <-chan int) (peak uint64) {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for {
		select {
		case exit := <-done:
			require.Zero(b, exit)
			return peak
		case <-time.After(5 * time.Millisecond):
			metrics.Read(samples)
			peak = max(peak, samples[0].Value.Uint64()-samples[1].Value.Uint64())
		}
	}
}

func BenchmarkAssess(b *testing.B) {
	for _, export := range []string{"csv", "all.xlsx"} {
		b.Run(export, func(b *testing.B) {
			scale(b, 2000, func(dir string) []string { return []string{"assess", filepath.Join(dir, export), "-o", "json"} })
		})
	}
}

func BenchmarkPlan(b *testing.B) {
	for _, most := range []string{"100", "500"} {
		b.Run("max-vms="+most, func(b *testing.B) {
			scale(b, 1000, func(dir string) []string {
				return planArgs(filepath.Join(dir, "csv"), filepath.Join(dir, "out"), "--sheet", filepath.Join(dir, "apps.csv"), "--max-vms", most)
			})
		})
	}
}
