package vsphere

import "time"

// SetClock replaces the clock by which a pool spaces out its logins.
func (p *Pool) SetClock(now func() time.Time) { p.refusals.clock = now }
