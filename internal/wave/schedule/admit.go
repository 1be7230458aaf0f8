package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/vmferry/vmferry/internal/wave/calendar"
)

// Admission lets VMs work. They count as working until the scheduler is told otherwise.
type Admission struct {
	Task  Task
	Group int
	VMs   []int
	// Window is the one that a cutover runs in, and LastStart the last moment for its first
	// shutdown. Both are zero when no source runs. LastStart is also zero in a window that never closes.
	Window    calendar.Span
	LastStart time.Time
}

// Reason is why a VM is not admitted.
type Reason int

// The reasons. NoWindow and Doomed do not pass with time.
const (
	// NotWaiting is a VM that works or has ended.
	NotWaiting Reason = iota
	ForResume
	ForConsent
	// ForTime is a window, or a time that people have set: Wait.At.
	ForTime
	// ForGroup is one that this one follows: Wait.Group.
	ForGroup
	// ForMembers is the other VMs of its own group.
	ForMembers
	// ForResource is Wait.Resource.
	ForResource
	// NoWindow means that none is left that is long enough.
	NoWindow
	// Doomed means that Wait.Group has failed: its own, or one that it follows.
	Doomed
)

// Wait is what a VM waits for.
type Wait struct {
	Reason   Reason
	At       time.Time
	Group    int
	Resource Resource
}

// Waiting returns why the last call of Admit passed a VM over.
func (s *Scheduler) Waiting(vm int) Wait { return s.vms[vm].wait }

// Wake returns the next time at which Admit may decide otherwise with nothing else changed, or zero.
func (s *Scheduler) Wake() (at time.Time) {
	for _, e := range s.vms {
		if e.wait.Reason == ForTime && (at.IsZero() || e.wait.At.Before(at)) {
			at = e.wait.At
		}
	}
	return at
}

// Windows returns the open spans that end after now. The caller must not change them.
func (s *Scheduler) Windows(now time.Time) []calendar.Span {
	if s.spansAt.IsZero() || now.Sub(s.spansAt) > 24*time.Hour || now.Before(s.spansAt) {
		s.spans, s.spansAt = s.settings.Calendar.Ahead(now), now
	}
	for len(s.spans) > 0 && !s.spans[0].End.After(now) {
		s.spans = s.spans[1:]
	}
	return s.spans
}

// candidate is a task that only the limits can hold back, unless it is early.
type candidate struct {
	Admission
	vms   []*entry
	holds []hold
	// awaited is true of a cutover that must not queue behind precopies.
	awaited bool
	// early is true of a cutover that still waits for precopies or for another group. It can only book its room.
	early   bool
	urgency time.Duration
}

// Admit returns all that may begin now, cutovers first.
//
// Work is offered in the order of rank. What cannot begin books the first time at which it is expected
// to fit. Later work may pass it, so no host is left idle, but only where it delays no booking.
func (s *Scheduler) Admit(now time.Time) []Admission {
	candidates := s.candidates(now)
	s.rank(candidates)
	admitted := s.grant(candidates, now)
	// "cutover" sorts before "precopy".
	slices.SortStableFunc(admitted, func(a, b Admission) int { return cmp.Compare(a.Task, b.Task) })
	return admitted
}

// candidates returns the tasks that may begin, and notes why the other VMs wait.
func (s *Scheduler) candidates(now time.Time) []*candidate {
	candidates := s.offered[:0]
	for _, e := range s.vms {
		e.wait = Wait{}
	}
	doomedBy := make([]*group, len(s.groups))
	for _, g := range s.ordered {
		if g.failed {
			doomedBy[g.index] = g
		}
		for _, first := range g.after {
			doomedBy[g.index] = cmp.Or(doomedBy[g.index], doomedBy[first.index])
		}
		if cause := doomedBy[g.index]; cause != nil {
			g.hold(Wait{Reason: Doomed, Group: cause.index})
		} else {
			candidates = s.consider(candidates, g, now)
		}
	}
	s.offered = candidates
	return candidates
}

func (g *group) hold(wait Wait) {
	for _, e := range g.vms {
		if e.stage == idle || wait.Reason == Doomed && e.stage != ended {
			e.wait = wait
		}
	}
}

// consider adds a group's tasks that may begin, and notes why its other VMs wait.
func (s *Scheduler) consider(candidates []*candidate, g *group, now time.Time) []*candidate {
	if !slices.ContainsFunc(g.vms, func(e *entry) bool { return e.stage == idle }) {
		return candidates
	}
	cutover := Admission{Task: Cutover, Group: g.index}
	wait := s.gate(g, now, &cutover)
	if g.hold(wait); wait.Reason == ForResume || wait.Reason == NoWindow {
		return candidates
	}
	ready := wait.Reason == NotWaiting
	for i, e := range g.vms {
		switch {
		case e.stage == ended || e.stage == idle && e.task == Cutover:
		case e.stage == idle:
			e.precopy = candidate{Admission: Admission{Task: Precopy, Group: g.index}, vms: g.vms[i : i+1], holds: e.precopyHolds}
			ready, candidates = false, append(candidates, &e.precopy)
		default:
			ready = false
		}
	}
	if !ready {
		if g.hold(cmp.Or(wait, Wait{Reason: ForMembers})); !g.waitsOnlyForWork(wait, cutover, now) {
			return candidates
		}
	}
	g.cutover = candidate{Admission: cutover, vms: g.open, holds: g.holds, early: !ready, awaited: ready && g.awaited(cutover)}
	return append(candidates, &g.cutover)
}

// waitsOnlyForWork reports whether a cutover can begin as soon as its precopies and the groups that
// it follows have ended. No room is kept for one that depends on a person, a time or a window that closes.
func (g *group) waitsOnlyForWork(wait Wait, cutover Admission, now time.Time) bool {
	return (wait.Reason == NotWaiting || wait.Reason == ForGroup) &&
		cutover.LastStart.IsZero() && !cutover.Window.Start.After(now) && !g.consent.NotBefore.After(now) &&
		!slices.ContainsFunc(g.open, func(e *entry) bool { return e.task == Cutover && e.stage != idle })
}

// gate says what keeps a group from cutting over now, or else fills in its window.
func (s *Scheduler) gate(g *group, now time.Time, a *Admission) Wait {
	from, need := now, g.estimate.Window
	if g.consent.NotBefore.After(now) {
		from = g.consent.NotBefore
	}
	if need > 0 {
		var fits bool
		if a.Window, fits = calendar.Fit(s.Windows(now), from, need); !fits && from.After(now) {
			a.Window, fits = calendar.Fit(s.settings.Calendar.Ahead(from), from, need)
		}
		if !fits {
			return Wait{Reason: NoWindow}
		}
		if from = a.Window.Start; !a.Window.End.Equal(calendar.Forever) {
			a.LastStart = a.Window.End.Add(Setup - need)
		}
	}
	expires := g.consent.NotAfter
	switch {
	case g.consent.Paused:
		return Wait{Reason: ForResume}
	case g.consent.Withheld || !expires.IsZero() && !from.Before(expires):
		return Wait{Reason: ForConsent}
	}
	for _, first := range g.after {
		if !first.moved() {
			return Wait{Reason: ForGroup, Group: first.index}
		}
	}
	if from.After(now) {
		return Wait{Reason: ForTime, At: from}
	}
	return Wait{}
}
