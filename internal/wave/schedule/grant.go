package schedule

import "time"

// maxBookings keeps a round cheap. It bounds the tasks that book ahead for
// want of any one resource, and maxEarly the cutovers that book before they are ready.
const maxBookings, maxEarly = 16, 16

// grant admits, in the order given, the candidates that fit beside what works and what those before them have booked.
//
// It cannot deadlock: an early cutover books only behind work that runs or
// has booked, so with nothing at work the first task that is ready finds an empty timetable.
func (s *Scheduler) grant(candidates []*candidate, now time.Time) (admitted []Admission) {
	s.countInUse(now)
	early := 0
	for _, c := range candidates {
		if c.early {
			if ready, known := s.groups[c.Group].readyIn(); known && early < maxEarly {
				s.book(c, s.table.earliest(c.holds, ready))
				early++
			}
		} else if lacking := s.table.lacking(c.holds, c.awaited); lacking != nil {
			s.enqueue(c, lacking)
		} else {
			s.book(c, 0)
			for _, e := range c.vms {
				e.stage, e.begun, e.since, e.wait, c.VMs = working, true, now, Wait{}, append(c.VMs, e.index)
			}
			admitted = append(admitted, c.Admission)
		}
	}
	return admitted
}

// enqueue keeps the turn of a task that cannot begin now.
func (s *Scheduler) enqueue(c *candidate, lacking *column) {
	for _, e := range c.vms {
		e.wait = Wait{Reason: ForResource, Resource: lacking.Resource}
	}
	if lacking.queue++; lacking.queue > maxBookings {
		lacking.spokenFor = lacking.spokenFor || c.awaited
		return
	}
	start := s.table.earliest(c.holds, anyMoment)
	s.book(c, start)
	if start > anyMoment {
		return
	}
	// It waits for work that is overdue. If more were let in beside that, and overran in turn, it could wait for ever.
	for _, h := range c.holds {
		if column := &s.table[h.at]; column.lacksNow(h) {
			column.closed = true
		}
	}
}

func (s *Scheduler) book(c *candidate, start time.Duration) {
	for _, h := range c.holds {
		// Any task that ends frees some of maxConcurrent, so to keep it idle for one that waits for a host would gain little.
		if column := &s.table[h.at]; column.Kind != Concurrency || start == 0 || c.awaited || column.lacksNow(h) {
			column.add(h.amount, start, start+h.length)
		}
	}
	for _, e := range c.vms {
		_, length := e.lengths(c.Task)
		e.expect(c.Task, start+length)
	}
}

// expect notes how long it will be until a task of the VM ends.
func (e *entry) expect(task Task, left time.Duration) {
	if task == Precopy {
		e.precopiedIn = left
	} else {
		e.group.movedIn = left
	}
}

// readyIn is how long it will be until a group's precopies have ended, and those that it follows have moved.
func (g *group) readyIn() (left time.Duration, known bool) {
	for _, e := range g.open {
		if e.task == Precopy && e.precopiedIn == 0 {
			return 0, false
		}
		left = max(left, e.precopiedIn)
	}
	for _, first := range g.after {
		if !first.moved() && first.movedIn == 0 {
			return 0, false
		}
		left = max(left, first.movedIn)
	}
	return left, left > 0
}

// countInUse starts the timetable afresh, with the work that has begun.
func (s *Scheduler) countInUse(now time.Time) {
	s.table.clear()
	for _, g := range s.groups {
		g.movedIn = 0
	}
	for _, e := range s.vms {
		if e.precopiedIn = 0; e.stage != working && e.stage != copied {
			continue
		}
		reading, length := e.lengths(e.task)
		spent := now.Sub(e.since)
		left := max(length-spent, anyMoment)
		// Work that has taken twice its time may be stuck, and no room is kept for what follows it.
		if spent < 2*length {
			e.expect(e.task, left)
		}
		for _, d := range e.rest {
			s.table[d.at].add(d.amount, 0, left)
		}
		if e.stage == working {
			for _, d := range e.slots {
				s.table[d.at].add(d.amount, 0, max(reading-spent, anyMoment))
			}
		}
	}
}
