package schedule

import (
	"cmp"
	"slices"
	"time"
)

// anyMoment is when work that is overdue is expected to end. It is not zero, because the work still holds its slots.
const anyMoment = time.Nanosecond

// hold is a demand, and how long after its admission a task is expected to keep it.
type hold struct {
	demand
	length time.Duration
	// total adds to the amount the task's longer holds on the same resource.
	total int64
}

// holds is what one of the VM's tasks takes.
func (e *entry) holds(task Task) (holds []hold) {
	reading, length := e.lengths(task)
	for _, d := range e.slots {
		holds = append(holds, hold{d, reading, d.amount})
	}
	for _, d := range e.rest {
		holds = append(holds, hold{d, length, d.amount})
	}
	return holds
}

// together joins the holds of VMs that begin at once.
func together(holds []hold) (joined []hold) {
	for _, h := range holds {
		if i := slices.IndexFunc(joined, func(j hold) bool { return j.at == h.at && j.length == h.length }); i >= 0 {
			joined[i].amount += h.amount
		} else {
			joined = append(joined, h)
		}
	}
	longestFirst := make([]*hold, len(joined))
	for i := range joined {
		longestFirst[i] = &joined[i]
	}
	slices.SortFunc(longestFirst, func(a, b *hold) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(b.length, a.length)) })
	for i, h := range longestFirst {
		if h.total = h.amount; i > 0 && longestFirst[i-1].at == h.at {
			h.total += longestFirst[i-1].total
		}
	}
	return joined
}

// timetable is the expected use of each of a pool's resources, through one round of decisions. Its times count from now.
type timetable []column

type column struct {
	*stock
	// steps begin with what is in use now, and end with nothing in use.
	steps []step
	// queue counts the tasks that have found too little of the resource.
	queue int
	// closed keeps all further work out, and spokenFor all but awaited cutovers.
	closed, spokenFor bool
}

// step is how much is in use from a time until the next step.
type step struct {
	from time.Duration
	used int64
}

func newTimetable(p *pool) timetable {
	t := make(timetable, len(p.stocks))
	for i := range t {
		t[i].stock = &p.stocks[i]
	}
	return t
}

func (t timetable) clear() {
	for i, c := range t {
		t[i] = column{stock: c.stock, steps: append(c.steps[:0], step{})}
	}
}

func (c *column) add(amount int64, from, until time.Duration) {
	first := c.split(0, from)
	for i, last := first, c.split(first, until); i < last; i++ {
		c.steps[i].used += amount
	}
}

// split makes a step begin at a time, and returns its place, which is i or later.
func (c *column) split(i int, at time.Duration) int {
	for i < len(c.steps) && c.steps[i].from < at {
		i++
	}
	if i == len(c.steps) || c.steps[i].from != at {
		c.steps = slices.Insert(c.steps, i, step{at, c.steps[i-1].used})
	}
	return i
}

func (c *column) lacksNow(h hold) bool { return c.lacks(h.total, c.steps[0].used) }

// lacking returns a resource that keeps a task from beginning now, or nil. One
// that is full comes before one that is booked, since that is the limit to raise.
func (t timetable) lacking(holds []hold, awaited bool) *column {
	for _, h := range holds {
		if c := &t[h.at]; c.lacksNow(h) {
			return c
		}
	}
	for _, h := range holds {
		c := &t[h.at]
		if c.closed || c.spokenFor && !awaited {
			return c
		}
		for i := 1; i < len(c.steps) && c.steps[i].from < h.length; i++ {
			if c.lacks(h.total, c.steps[i].used) {
				return c
			}
		}
	}
	return nil
}

// earliest returns the first time, from start on, at which there is room for all of the holds for as long as each lasts.
func (t timetable) earliest(holds []hold, start time.Duration) time.Duration {
	for moved := true; moved; {
		moved = false
		for _, h := range holds {
			c := &t[h.at]
			for i := 0; i+1 < len(c.steps) && c.steps[i].from < start+h.length; i++ {
				if end := c.steps[i+1].from; end > start && c.lacks(h.total, c.steps[i].used) {
					start, moved = end, true
				}
			}
		}
	}
	return start
}
