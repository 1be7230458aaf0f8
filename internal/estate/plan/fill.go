package plan

import (
	"slices"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/wave/calendar"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

const (
	// maxMisses is how many offers that do not wholly fit close a wave. It bounds
	// the work for one wave, so that the work for a plan grows only as its waves do.
	maxMisses    = 4
	smallestBite = 16
)

// trial is a simulated wave.
type trial struct {
	units    []*unit
	settings schedule.Settings
	start    time.Time
	// usable is the part of the window that is planned.
	usable calendar.Span
	line   schedule.Timeline
}

func (t trial) run(units []*unit) trial {
	groups := make([]schedule.Group, len(units))
	for i, u := range units {
		groups[i] = u.group
	}
	t.units, t.line = units, schedule.Simulate(groups, t.settings, t.start)
	return t
}

// fits reports whether a unit has moved in time. The first may always run on, since sources that are off need no window.
func (t trial) fits(i int) bool {
	times := t.line.Groups[i]
	return !times.Cutover.End.IsZero() && (i == 0 || !times.Cutover.End.After(t.usable.End))
}

func size(units []*unit) (vms int) {
	for _, u := range units {
		vms += len(u.members)
	}
	return vms
}

// fill returns a wave for a slot. It always has the first unit that can go there, so that none is put off for ever.
//
// Units are offered a bite at a time, starting with as many VMs as the last wave
// took. A bite that is far too large costs time, and crowds out more than it adds.
func (p *planner) fill(queue []*unit, at slot) (best trial) {
	most := p.maxVMs(queue[0].wave)
	bite := most
	if n := len(p.Waves); n > 0 && queue[0].wave == nil {
		bite = max(p.Waves[n-1].VMs, smallestBite)
	}
	offered := map[*unit]bool{}
	for misses := 0; misses < maxMisses; {
		had := size(best.units)
		units, taken := slices.Clone(best.units), had
		for _, u := range queue {
			if taken >= min(had+bite, most) {
				break
			}
			if (taken == 0 || taken+len(u.members) <= most) && !offered[u] && u.mayFollow(units) && at.holds(u) {
				units, taken, offered[u] = append(units, u), taken+len(u.members), true
			}
		}
		if taken == had {
			break
		}
		t := p.trim(p.newTrial(units[0], at), units)
		if size(t.units) > had {
			best = t
		}
		if bite = size(best.units) / 2; size(t.units) < taken {
			misses++
			bite >>= misses
		}
		bite = max(bite, smallestBite)
	}
	return best
}

// mayFollow reports whether all that the unit depends on is in earlier waves, or among these.
func (u *unit) mayFollow(units []*unit) bool {
	return !slices.ContainsFunc(u.after, func(first *unit) bool { return !first.placed && !slices.Contains(units, first) })
}

func (p *planner) newTrial(first *unit, at slot) trial {
	t := trial{settings: p.settings, start: at.earliest, usable: at.window}
	if !at.closes() {
		t.start = at.window.Start
		return t
	}
	length := at.window.End.Sub(at.window.Start)
	t.usable.End = at.window.End.Add(-length / 100 * time.Duration(p.ReservePercent))
	if !(slot{at.earliest, t.usable}).holds(first) {
		t.usable.End = at.window.End
	}
	t.settings.Calendar, _ = calendar.Of(api.Wave{Windows: []api.Window{{From: t.usable.Start.UTC().Format(time.RFC3339), To: t.usable.End.UTC().Format(time.RFC3339)}}})
	return t
}

// trim drops units until all that are left fit.
func (p *planner) trim(t trial, units []*unit) trial {
	for {
		t = t.run(units)
		var kept []*unit
		switch {
		case t.fits(0):
			for i, u := range units {
				if t.fits(i) {
					kept = append(kept, u)
				}
			}
		case len(units) == 1:
			return trial{}
		default:
			// The others crowd the first out. Those on its hosts are the likeliest to.
			kept = slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return u != units[0] && u.sharesHost(units[0]) })
			if len(kept) == len(units) {
				kept = kept[:len(kept)/2]
			}
		}
		if len(kept) == len(units) {
			return t
		}
		units = withoutOrphans(kept)
	}
}

func (u *unit) sharesHost(other *unit) bool {
	return slices.ContainsFunc(u.members, func(a *member) bool {
		return slices.ContainsFunc(other.members, func(b *member) bool { return a.Host == b.Host })
	})
}

// withoutOrphans drops the units that follow one that was dropped.
func withoutOrphans(units []*unit) (kept []*unit) {
	for _, u := range units {
		if u.mayFollow(kept) {
			kept = append(kept, u)
		}
	}
	return kept
}

// startLate moves a wave's start as near to its window as its first copies allow,
// with the same reserve as the window has. A warm copy holds a snapshot all the while.
func (p *planner) startLate(t trial) trial {
	ready := t.start
	for _, times := range t.line.Groups {
		if ready = latest(ready, times.Precopies.End); times.Window == 0 && times.Cutover.Start.Before(t.usable.Start) {
			ready = latest(ready, times.Cutover.End)
		}
	}
	const preflight = 15 * time.Minute
	lead := ready.Sub(t.start) / time.Duration(100-p.ReservePercent) * 100
	late := t
	if late.start = t.usable.Start.Add(-lead - preflight).Truncate(preflight); !late.start.After(t.start) {
		return t
	}
	late = late.run(t.units)
	for i := range late.units {
		if !late.fits(i) {
			return t
		}
	}
	return late
}
