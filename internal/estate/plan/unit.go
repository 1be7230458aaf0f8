package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/estate/assess"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/readiness"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

// unit is what moves as one: an app, or a VM on its own.
type unit struct {
	app string
	// members are in the order of their tiers.
	members []*member
	after   []*unit
	// wave is the sheet's, or nil.
	wave *label
	// leftOut is why it is in no wave.
	leftOut string
	placed  bool
	// waveName is that of the wave that it has been placed in.
	waveName string
	// group is it in the scheduler's terms, and alone its estimate with nothing beside it.
	group schedule.Group
	alone schedule.Estimate
	// ifWarm is alone with warm imports where they could be, or nil if those would gain nothing.
	ifWarm *schedule.Estimate
}

type member struct {
	assess.VM
	tier      int
	namespace string
	chosen    Choices
	// ref is how a wave file names it.
	ref  string
	warm bool
	// problem is why it cannot be planned, by no fault of another.
	problem string
}

func (u *unit) title() string {
	if u.app != "" {
		return "app " + u.app
	}
	return u.members[0].Name
}

// tiers returns the members, grouped.
func (u *unit) tiers() (tiers [][]*member) {
	for i, m := range u.members {
		if i == 0 || m.tier != u.members[i-1].tier {
			tiers = append(tiers, nil)
		}
		tiers[len(tiers)-1] = append(tiers[len(tiers)-1], m)
	}
	return tiers
}

// inOrder sorts units by the sheet's waves, then apps before single VMs, and puts each after those that it follows.
func inOrder(units []*unit) ([]*unit, error) {
	slices.SortStableFunc(units, func(a, b *unit) int {
		return cmp.Or(a.wave.compare(b.wave), one(a.app == "")-one(b.app == ""), strings.Compare(a.app, b.app), compareMembers(a.members[0], b.members[0]))
	})
	ordered, done := make([]*unit, 0, len(units)), map[*unit]bool{}
	var trail []string
	var visit func(*unit) error
	visit = func(u *unit) error {
		finished, seen := done[u]
		if finished {
			return nil
		}
		if trail = append(trail, u.app); seen {
			return fmt.Errorf("the sheet's apps wait for each other in a cycle: %s. Remove one of these", strings.Join(trail[slices.Index(trail, u.app):], " after "))
		}
		done[u] = false
		for _, first := range u.after {
			if first.wave.compare(u.wave) > 0 {
				return fmt.Errorf("the sheet has app %q depend on %q, which is in a later wave or in none: move one of them", u.app, first.app)
			}
			if err := visit(first); err != nil {
				return err
			}
		}
		done[u], trail, ordered = true, trail[:len(trail)-1], append(ordered, u)
		return nil
	}
	for _, u := range units {
		if err := visit(u); err != nil {
			return nil, err
		}
	}
	return ordered, nil
}

func compareMembers(a, b *member) int {
	return cmp.Or(cmp.Compare(a.tier, b.tier), strings.Compare(a.Name, b.Name), strings.Compare(a.TargetName, b.TargetName))
}

// dropImported takes out the VMs that have moved. An app of nothing else holds up none that follow it.
func (p *planner) dropImported(units []*unit) {
	for _, u := range units {
		u.members = slices.DeleteFunc(u.members, func(m *member) bool {
			if p.Imported[m.ID] {
				p.LeftOut = append(p.LeftOut, LeftOut{Name: m.Name, ID: m.ID, App: u.app, Reason: "It has been imported already."})
			}
			return p.Imported[m.ID]
		})
		u.placed = len(u.members) == 0
	}
	for _, u := range units {
		u.after = slices.DeleteFunc(u.after, func(first *unit) bool { return first.placed })
	}
}

// admit leaves out each unit that has a member that cannot move, and describes the rest to the scheduler.
func (p *planner) admit(units []*unit, estate *index) {
	for _, u := range units {
		for _, m := range u.members {
			if m.ref = estate.ref(m.VM); m.problem == "" {
				m.problem = p.problem(m)
			}
			if m.problem != "" && u.leftOut == "" {
				u.leftOut = fmt.Sprintf("Its app moves as one, and %s is left out.", m.Name)
			}
		}
		if len(u.members) > api.MaxWaveVMs {
			u.leftOut = fmt.Sprintf("Its app has %d VMs, and a wave holds %d. Split the app.", len(u.members), api.MaxWaveVMs)
		}
		if u.leftOut == "" && !u.placed {
			p.describe(u)
		}
	}
}

func (p *planner) problem(m *member) string {
	var problems []string
	for _, f := range m.Findings {
		switch {
		case f.Severity == readiness.Blocker && m.passesWarm() && p.goesWarm(m):
			// Only a cold import would be refused.
		case f.Severity == readiness.Blocker:
			problems = append(problems, fmt.Sprintf("%s: %s %s", f.Code, f.Message, f.Fix))
		case f.Severity == readiness.Acknowledge && !slices.Contains(p.Acknowledged, f.Code):
			problems = append(problems, fmt.Sprintf("%s: %s %s To plan it all the same, give --acknowledge %[1]s.", f.Code, f.Message, f.Fix))
		}
	}
	if unmapped := p.maps.unmapped(m); unmapped != "" {
		problems = append(problems, unmapped)
	}
	switch {
	case problems != nil:
		return strings.Join(problems, " ")
	case !m.Source.Knows(machine.FactDiskSizes):
		return "The export does not give its disks' size, so its downtime cannot be estimated. Export vDisk too, or plan from the live vCenter."
	case m.ref == "":
		return "The export has no VM ID for it, and its name could mean another VM. Export the VM ID column too."
	}
	return ""
}

func (m *member) has(is func(readiness.Finding) bool) bool {
	return slices.ContainsFunc(m.Findings, is)
}

func (m *member) running() bool { return m.Power != machine.PoweredOff }

// fitForWarm is about the VM, whatever the engine could do.
func (m *member) fitForWarm() bool {
	return m.Source.ToolsRunning && !m.has(func(f readiness.Finding) bool {
		return f.Severity == readiness.ColdOnly && f.Code != readiness.CodeEngineCopiesCold || f.Code == readiness.CodeWarmUnknown
	})
}

func (p *planner) goesWarm(m *member) bool {
	if !m.running() || p.Base.Defaults.Engine == api.EngineDirect {
		return false
	}
	toolless := m.has(func(f readiness.Finding) bool { return f.Code == api.CodeToolsNotRunning })
	return p.Mode == Auto && m.fitForWarm() || p.Mode == Warm && !toolless && !m.refusedWarmForGood()
}

func (p *planner) proof() string {
	return schedule.ProofOf(p.Base.Defaults.Engine, p.Base.Defaults.Proof)
}

// engineOf is the wave's, unless that is or may be Forklift, which cannot leave a disk out.
func (p *planner) engineOf(m *member) string {
	if engine := p.Base.Defaults.Engine; m.Source.LeftOut == nil || engine != api.EngineForklift && (engine != "" || !m.warm) {
		return engine
	}
	return api.EngineMover
}

func (p *planner) describe(u *unit) {
	u.group.Name = u.app
	for _, first := range u.after {
		u.group.After = append(u.group.After, first.app)
	}
	for _, tier := range u.tiers() {
		var vms []schedule.VM
		for _, m := range tier {
			m.warm = p.goesWarm(m)
			vm := schedule.VM{ID: m.ref, Host: m.Host, Warm: m.warm, Running: m.running(), Adapts: p.Base.Defaults.Adapt != api.AdaptNone,
				Proof: schedule.ProofOf(p.engineOf(m), p.Base.Defaults.Proof)}
			for _, disk := range m.Source.Disks {
				vm.Disks = append(vm.Disks, schedule.Disk{Datastore: disk.Datastore, Bytes: disk.Bytes})
			}
			vms = append(vms, vm)
		}
		u.group.Tiers = append(u.group.Tiers, vms)
	}
	u.alone = schedule.New([]schedule.Group{u.group}, p.settings).Estimate(0)
	p.estimateWarm(u)
}

// lead is the least time that the unit needs before its cutover can be admitted.
func (u *unit) lead() time.Duration {
	if u.alone.Precopy == 0 {
		return 0
	}
	return schedule.Setup + u.alone.Precopy
}
