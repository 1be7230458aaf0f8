package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/estate/assess"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// Row is a row of the user's sheet. All but VM or ID may be empty.
type Row struct {
	// Where names the sheet and the row in a message.
	Where                 string
	VM, ID, UUID          string
	App, Tier, Wave       string
	After                 []string
	Namespace, TargetName string
	Choices
}

// maxErrors is how many of a sheet's faults are reported at once.
const maxErrors = 20

// sheetReader makes units from rows.
type sheetReader struct {
	*planner
	estate *index
	units  []*unit
	apps   map[string]*unit
	// spellings has the first name of each app, by that name without slips of typing.
	spellings map[string]string
	rows      map[*unit][]Row
	listed    map[*machine.Surveyed]Row
	labels    labels
	errs      []error
}

func (r *sheetReader) fail(row Row, format string, args ...any) {
	if len(r.errs) < maxErrors {
		r.errs = append(r.errs, fmt.Errorf("%s: %s", row.Where, fmt.Sprintf(format, args...)))
	}
}

func (p *planner) groupBySheet(a assess.Assessment) ([]*unit, error) {
	r := &sheetReader{planner: p, estate: newIndex(a), apps: map[string]*unit{}, spellings: map[string]string{},
		rows: map[*unit][]Row{}, listed: map[*machine.Surveyed]Row{}, labels: newLabels(p.Sheet)}
	for _, row := range p.Sheet {
		r.add(row)
	}
	targets := map[string]*member{}
	for _, u := range r.units {
		for i, m := range u.members {
			target := cmp.Or(m.namespace, p.Base.Defaults.Namespace) + "/" + m.TargetName
			if other := targets[target]; other != nil && m.TargetName != "" {
				r.fail(r.rows[u][i], "%s and %s would both become %s: give one another target name", other.Name, m.Name, target)
			}
			targets[target] = m
		}
		if u.app != "" {
			r.link(u)
			r.rankTiers(u)
		}
	}
	for _, vm := range a.VMs {
		if _, listed := r.listed[vm.Source]; !listed {
			r.units = append(r.units, &unit{members: []*member{{VM: vm, problem: "It is not in the sheet."}}})
		}
	}
	return r.units, errors.Join(r.errs...)
}

func (r *sheetReader) add(row Row) {
	m := r.resolve(row)
	if m == nil {
		return
	}
	if first, twice := r.listed[m.Source]; twice {
		if fold(first.App) != fold(row.App) || fold(first.Tier) != fold(row.Tier) || r.labels.of(first.Wave) != r.labels.of(row.Wave) ||
			!slices.Equal(first.After, row.After) || first.Namespace != row.Namespace || first.TargetName != row.TargetName || !first.equal(row.Choices) {
			r.fail(row, "%s is listed differently at %s: keep one row, or join the two apps", m.Name, first.Where)
		} else {
			r.note("%s was skipped: it repeats an earlier row.", row.Where)
		}
		return
	}
	r.listed[m.Source] = row
	m.namespace, m.TargetName = row.Namespace, cmp.Or(row.TargetName, m.TargetName)
	r.choose(row, m)
	sample := api.ImportInput{
		Source: "any", VM: "any", Namespace: cmp.Or(row.Namespace, "any"), Name: row.TargetName,
		Networks: m.chosen.Networks, StorageClass: row.StorageClass, Checks: row.Checks,
	}
	if problems := sample.Validate(); problems != nil {
		r.fail(row, "%s", strings.TrimSuffix(problems.Message, "."))
	}
	u := r.apps[fold(row.App)]
	if u == nil {
		u = &unit{app: strings.Join(strings.Fields(row.App), " ")}
		if r.units = append(r.units, u); u.app != "" {
			r.apps[fold(u.app)] = u
			r.refuseSlip(row, u.app)
		}
	}
	if wave := r.labels.of(row.Wave); u.wave != nil && wave != nil && wave != u.wave {
		r.fail(row, "app %q is in wave %q here and in %q above, and an app moves as one: give it one wave", u.app, row.Wave, u.wave.text)
	} else {
		u.wave = cmp.Or(u.wave, wave)
	}
	if u.app == "" && row.After != nil {
		r.fail(row, "%s depends on another but has no app: give it an app of its own", m.Name)
	}
	u.members, r.rows[u] = append(u.members, m), append(r.rows[u], row)
}

// refuseSlip keeps a stray full stop, or letters of another width, from splitting an app in silence.
func (r *sheetReader) refuseSlip(row Row, app string) {
	plain := strings.Trim(fold(norm.NFKC.String(app)), ".,;: ")
	if first, seen := r.spellings[plain]; seen {
		r.fail(row, "app %q is spelt almost like %q above: spell them alike if they are one app, and more differently if not", app, first)
	}
	r.spellings[plain] = app
}

// resolve returns the row's VM, with a problem if it is not among those assessed.
func (r *sheetReader) resolve(row Row) *member {
	found := r.estate.byID[fold(row.ID)]
	if found == nil && (row.ID == "" || len(r.estate.byID) == 0) {
		found = r.estate.find(row.VM)
	}
	// A template or a filtered VM of the same name is not what the row means.
	if assessed := keep(found, func(vm *assess.VM) bool { return vm.Verdict != "" }); len(assessed) > 0 {
		found = assessed
	}
	switch {
	case len(found) == 0:
		return &member{
			VM:      assess.VM{Name: cmp.Or(row.VM, row.ID), ID: row.ID, Source: &machine.Surveyed{}},
			problem: row.Where + " names it, and the estate has no such VM. Correct or remove the row.",
		}
	case len(found) > 1:
		var names []string
		for _, vm := range found[:min(len(found), 5)] {
			names = append(names, strings.TrimSpace(vm.Source.Path+" "+vm.ID))
		}
		r.fail(row, "%d VMs match %q (%s): write its id or its folder/name", len(found), row.VM, strings.Join(names, ", "))
		return nil
	}
	r.checkRow(row, found[0])
	switch {
	case found[0].Source.Template:
		return &member{VM: *found[0], problem: "It is a template."}
	case found[0].Verdict == "":
		return &member{VM: *found[0], problem: "It is in the sheet, but outside the filter."}
	}
	return &member{VM: *found[0]}
}

// link finds the apps that an app follows.
func (r *sheetReader) link(u *unit) {
	for _, row := range r.rows[u] {
		for _, cell := range row.After {
			names := []string{cell}
			if r.apps[fold(cell)] == nil {
				names = strings.Split(cell, ",")
			}
			for _, name := range names {
				if first := r.apps[fold(name)]; first == nil {
					r.fail(row, "the sheet has no app %q to depend on: correct the name, or remove it if that app has moved", strings.TrimSpace(name))
				} else if first != u && !slices.Contains(u.after, first) {
					u.after = append(u.after, first)
				}
			}
		}
	}
	slices.SortFunc(u.after, func(a, b *unit) int { return strings.Compare(a.app, b.app) })
}

func (r *sheetReader) rankTiers(u *unit) {
	var numbers, words bool
	for i, row := range r.rows[u] {
		rank, numbered, ok := tierRank(row.Tier)
		numbers, words = numbers || numbered, words || !numbered && row.Tier != ""
		switch u.members[i].tier = rank; {
		case !ok:
			r.fail(row, "tier %q has no known place in the order of starting: write a number, with 1 to start first, or db, app or web", row.Tier)
			return
		case numbers && words:
			r.fail(row, "app %q has both numbers and words for tiers: use one kind", u.app)
			return
		}
	}
	slices.SortStableFunc(u.members, compareMembers)
}
