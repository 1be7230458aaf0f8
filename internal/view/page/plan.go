package page

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/estate/plan"
)

// Plan writes a plan. origin names the export or the vCenter.
func Plan(out io.Writer, p plan.Plan, origin string) error {
	view := struct {
		plan.Plan
		Origin    string
		Months    []month
		Timelines []timeline
		Last      time.Time
	}{Plan: p, Origin: origin, Months: months(p)}
	for _, wave := range p.Waves {
		view.Timelines, view.Last = append(view.Timelines, newTimeline(wave)), wave.End
	}
	return write(out, "plan.html", view)
}

// timeline is a wave's cutovers on one axis: its window, or with none its own length.
type timeline struct {
	plan.Wave
	from, to time.Time
	Ticks    []tick
	// Margin is the share of the axis, in percent, that is kept for going back.
	Margin string
	Bars   []bar
}

type tick struct{ Left, Label string }

type bar struct {
	plan.Move
	// Kind is warm, cold or mixed, or off if no source runs.
	Title, Kind string
	// Width is empty for a move that is over before the axis starts.
	Left, Width string
}

// percent is a length on the axis.
func (t timeline) percent(d time.Duration) string {
	return fmt.Sprintf("%.2f", min(100, max(0, 100*d.Seconds()/t.to.Sub(t.from).Seconds())))
}

func newTimeline(wave plan.Wave) timeline {
	t := timeline{Wave: wave, from: wave.StartBy, to: wave.End, Margin: "0"}
	if !wave.Opens.IsZero() {
		t.from, t.to = wave.Opens, wave.Closes
		t.Margin = t.percent(cmp.Or(wave.Document.RollbackMargin.Value(), api.DefaultRollbackMargin))
	}
	step, layout := 5*time.Minute, "15:04"
	for _, longer := range []time.Duration{15 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour, 4 * time.Hour, 12 * time.Hour} {
		if t.to.Sub(t.from) > 8*step {
			step = longer
		}
	}
	for t.to.Sub(t.from) > 8*step {
		step, layout = 2*step, "Jan 2"
	}
	for at := t.from; at.Add(step / 2).Before(t.to); at = at.Add(step) {
		t.Ticks = append(t.Ticks, tick{t.percent(at.Sub(t.from)), at.Format(layout)})
	}
	for _, move := range wave.Moves {
		b := bar{Move: move, Title: cmp.Or(move.App, move.VMs[0].Name), Kind: "warm"}
		switch {
		case move.Downtime == "":
			b.Kind = "off"
		case move.Precopy.IsZero():
			b.Kind = "cold"
		case slices.ContainsFunc(move.VMs, func(vm plan.VM) bool { return !vm.Warm }):
			b.Kind = "mixed"
		}
		if start := max(move.Cutover.Sub(t.from), 0); move.End.After(t.from) {
			b.Left, b.Width = t.percent(start), t.percent(min(move.End.Sub(t.from), t.to.Sub(t.from))-start)
		}
		t.Bars = append(t.Bars, b)
	}
	return t
}
