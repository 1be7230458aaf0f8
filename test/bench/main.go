// Bench runs the benchmarks behind docs/performance.md, prints them against their targets, and writes them as JSON.
// Those that need the lab are in this package's test files.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// row is one line of the table. Lower is better.
type row struct {
	Name   string  `json:"name"`
	Value  float64 `json:"value"`
	Target float64 `json:"target"`
	// beside are the other units of its benchmark that are shown with it.
	beside []string
}

// suite is a benchmark, which reports each of its rows as a unit of that name.
type suite struct {
	pkg, benchmark string
	rows           []row
}

var suites = []suite{
	// Those that count come first, and then those that measure time and need an idle machine.
	{"./test/bench", "OneImport", []row{
		{Name: "history-events", Target: 150, beside: []string{"auto-events"}},
		{Name: "idle-requests", Target: 0, beside: []string{"baseline-requests/min"}},
	}},
	{"./test/bench", "IdleActions", []row{{Name: "idle-actions", Target: 3000, beside: []string{"alone", "watched", "in-app", "for-slots", "wave", "cancel-s"}}}},
	{"./internal/wave/schedule", "Makespan", []row{{Name: "makespan", Target: 1.10, beside: []string{"makespan-file-order", "makespan-median", "makespan-capped"}}}},
	{"./test/bench", "Downtime", []row{{Name: "downtime", Target: 1.03, beside: []string{"down-s", "ours-s", "polled", "polled-down-s"}}}},
	{"./test/bench", "Rebinding", []row{{Name: "rebinding", Target: 1, beside: []string{"longest-s"}}}},
	{"./test/bench", "FiftyAtOnce", []row{{Name: "downtime-50", Target: 1.20, beside: []string{"down-s", "ours-s", "mover", "mover-down-s"}}}},
	{"./internal/disk/pump", "AgainstDownloadConvertUpload", []row{{Name: "direct", Target: 0.80, beside: []string{"direct-s", "staged-s", "peak-MiB"}}}},
	{"./test/bench", "MoverDowntime", []row{{Name: "mover-downtime", Target: 0.30, beside: []string{"down-s", "ours-s", "forklift-down-s"}}}},
	{"./test/bench", "MoverDelta", []row{{Name: "mover-delta", Target: 1.10, beside: []string{"read-mib"}}}},
	{"./test/bench", "MoverGrowth", []row{{Name: "mover-growth", Target: 1.20, beside: []string{"small-s", "large-s"}}}},
	{"./internal/mover/pod", "AgainstNbdcopy", []row{{Name: "mover-rate", Target: 1.10, beside: []string{
		"0ms-s", "0ms-nbdcopy-s", "0ms-cpu-s", "0ms-nbdcopy-cpu-s", "5ms-s", "5ms-nbdcopy-s", "5ms-cpu-s", "5ms-nbdcopy-cpu-s",
	}}}},
	{"./internal/mover/pod", "Memory", []row{{Name: "mover-mib", Target: 96, beside: []string{"program-mib", "nbdkit-mib", "copy-and-compare-s"}}}},
	{"./internal/guest/adapt", "AgainstVirtV2V", []row{
		{Name: "adapt-needless", Target: 0.10, beside: []string{"needless-s", "needless-v2v-s", "needless-cpu-s"}},
		{Name: "adapt-worst", Target: 0.50, beside: []string{"worst-s", "worst-v2v-s", "worst-cpu-s"}},
	}},
	{"./test/bench", "Scale", []row{
		{Name: "scale-cpu", Target: 1.10, beside: []string{"small-cpu-ms/VM", "large-cpu-ms/VM"}},
		{Name: "scale-requests", Target: 1.20, beside: []string{"small-requests/VM", "large-requests/VM"}},
		{Name: "worker-mib", Target: 300, beside: []string{"small-mib"}},
	}},
}

func main() {
	only := flag.String("rows", "", "the rows to measure, separated by commas (default all)")
	out := flag.String("out", "bin/bench.json", "the file to write")
	flag.Parse()
	if err := run(strings.FieldsFunc(*only, func(r rune) bool { return r == ',' || r == ' ' }), *out); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(only []string, out string) error {
	chosen, err := choose(only)
	if err != nil {
		return err
	}
	var rows []row
	var table bytes.Buffer
	lines := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(lines, "\nNAME\tVALUE\tTARGET\t\tIN THE SAME RUN")
	var failed error
	for _, s := range chosen {
		units, err := s.measure()
		if err != nil {
			// The others' rows have taken too long to be thrown away.
			failed = errors.Join(failed, err)
			continue
		}
		for _, r := range s.rows {
			line, err := r.fill(units)
			if err != nil {
				return fmt.Errorf("benchmark %s: %w", s.benchmark, err)
			}
			_, _ = fmt.Fprintln(lines, line)
			rows = append(rows, r)
		}
	}
	_ = lines.Flush() // it writes to memory
	fmt.Print(table.String())
	encoded, err := json.MarshalIndent(rows, "", "  ")
	if err == nil {
		err = os.MkdirAll(filepath.Dir(out), 0o755)
	}
	if err != nil {
		return err
	}
	return errors.Join(failed, os.WriteFile(out, append(encoded, '\n'), 0o644))
}

// choose returns the suites that have the named rows.
func choose(only []string) (chosen []suite, err error) {
	var names []string
	for _, s := range suites {
		for _, r := range s.rows {
			names = append(names, r.Name)
		}
		if len(only) == 0 || slices.ContainsFunc(s.rows, func(r row) bool { return slices.Contains(only, r.Name) }) {
			chosen = append(chosen, s)
		}
	}
	for _, name := range only {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("there is no row %q: use %s", name, strings.Join(names, ", "))
		}
	}
	return chosen, nil
}

func (s suite) measure() (map[string]float64, error) {
	var output bytes.Buffer
	cmd := exec.Command("go", "test", s.pkg, "-run", "^$", "-bench", "^Benchmark"+s.benchmark+"$", "-benchtime", "1x", "-timeout", "3h")
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&output, os.Stderr), os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("benchmark %s: %w", s.benchmark, err)
	}
	return units(output.String()), nil
}

// units reads the result lines of `go test -bench`: a name, a count, and pairs of a value and its unit.
func units(output string) map[string]float64 {
	found := map[string]float64{}
	for line := range strings.Lines(output) {
		fields := strings.Fields(line)
		for i := 2; i+1 < len(fields) && strings.HasPrefix(line, "Benchmark"); i += 2 {
			if value, err := strconv.ParseFloat(fields[i], 64); err == nil {
				found[fields[i+1]] = value
			}
		}
	}
	return found
}

// fill takes the row's value from its benchmark's units, and returns its line of the table.
func (r *row) fill(units map[string]float64) (string, error) {
	var beside []string
	for _, unit := range append([]string{r.Name}, r.beside...) {
		value, found := units[unit]
		if !found {
			return "", fmt.Errorf("it did not report %s", unit)
		}
		beside = append(beside, fmt.Sprintf("%.4g %s", value, unit))
	}
	verdict := "met"
	if r.Value = units[r.Name]; r.Value > r.Target {
		verdict = "MISSED"
	}
	return fmt.Sprintf("%s\t%.4g\t%g\t%s\t%s", r.Name, r.Value, r.Target, verdict, strings.Join(beside[1:], ", ")), nil
}
