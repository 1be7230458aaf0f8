package schedule

import (
	"cmp"
	"slices"
	"time"
)

// SimulateInFileOrder is Simulate with the same limits and rules, but with work offered in the order given.
func SimulateInFileOrder(groups []Group, settings Settings, start time.Time) Timeline {
	s := New(groups, settings)
	return s.simulate(start, func(now time.Time) []Admission {
		candidates := s.candidates(now)
		slices.SortFunc(candidates, func(a, b *candidate) int { return cmp.Compare(a.vms[0].index, b.vms[0].index) })
		return s.grant(candidates, now)
	})
}
