package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/internal/estate/assess"
)

// group makes the units, which between them have every assessed VM once.
func (p *planner) group(a assess.Assessment) ([]*unit, error) {
	if p.Sheet != nil {
		return p.groupBySheet(a)
	}
	var units []*unit
	apps := map[string]*unit{}
	several := slices.ContainsFunc(a.VMs, func(vm assess.VM) bool { return vm.Datacenter != a.VMs[0].Datacenter })
	for _, vm := range a.VMs {
		m, names := &member{VM: vm}, p.appsOf(vm, several)
		if len(names) > 1 {
			m.problem = fmt.Sprintf("It has several %s tags (%s), and can move with one app only. Keep one, or join the apps in a sheet.", p.ByTag, strings.Join(names, ", "))
		}
		if len(names) != 1 {
			units = append(units, &unit{members: []*member{m}})
		}
		for _, name := range names {
			if apps[name] == nil {
				apps[name] = &unit{app: name}
			}
			if u := apps[name]; len(names) > 1 {
				u.leftOut = fmt.Sprintf("Its app moves as one, and %s is left out.", m.Name)
			} else if u.members = append(u.members, m); len(u.members) == 1 {
				units = append(units, u)
			}
		}
	}
	if len(apps) == 0 && p.ByTag != "" {
		return nil, fmt.Errorf("no VM has a tag of category %q: check its spelling, or that the export has a column for it", p.ByTag)
	}
	if len(apps) == 0 && p.ByFolder {
		p.note("No VM is in a folder, so each moves on its own.")
	}
	for _, vm := range a.Others {
		for _, name := range p.appsOf(vm, several) {
			if apps[name] != nil && !vm.Source.Template {
				p.note("The filter takes only part of app %s: for one, it leaves out %s.", name, vm.Name)
				delete(apps, name)
			}
		}
	}
	return units, nil
}

func (p *planner) appsOf(vm assess.VM, severalDatacenters bool) (names []string) {
	switch {
	case p.ByFolder && vm.Folder != "" && severalDatacenters:
		return []string{vm.Datacenter + "/" + vm.Folder}
	case p.ByFolder && vm.Folder != "":
		return []string{vm.Folder}
	}
	for _, tag := range vm.Source.Tags {
		if p.ByTag != "" && strings.EqualFold(tag.Category, p.ByTag) {
			names = append(names, tag.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
