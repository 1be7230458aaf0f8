package assess

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/vmferry/vmferry/internal/rules/machine"
)

// Filter picks VMs. A VM must match one pattern of each field that has any.
// Patterns ignore case, and may hold * and ?.
type Filter struct {
	// Folders take in the folders below them.
	Folders, Clusters, Hosts, Names, VCenters []string
	// Tags are written CATEGORY=TAG, or TAG for one of any category.
	Tags []string
}

// Categories lists those that the filter's tags name.
func (f Filter) Categories() (categories []string) {
	for _, tag := range f.Tags {
		if category, _, found := strings.Cut(tag, "="); found {
			categories = append(categories, category)
		}
	}
	return categories
}

var errNoneMatchAll = errors.New("each filter matches some VMs, but no VM matches them all: drop one")

// criterion is one field of a Filter.
type criterion struct {
	what     string
	patterns []string
	// values returns the ways to name a VM's value, the usual one first.
	values func(*machine.Surveyed) []string
	// around is the regular expression that a pattern is put into.
	around string
}

func (f Filter) criteria() []criterion {
	folders := slices.Clone(f.Folders)
	for i := range folders {
		folders[i] = strings.Trim(folders[i], "/")
	}
	all := []criterion{
		{"folder", folders, func(s *machine.Surveyed) []string {
			return []string{s.Folder, s.Datacenter + "/" + s.Folder, s.Datacenter + "/vm/" + s.Folder}
		}, `^%s(/|$)`},
		{"cluster", f.Clusters, func(s *machine.Surveyed) []string { return []string{s.Cluster} }, `^%s$`},
		{"host", f.Hosts, func(s *machine.Surveyed) []string { return hostNames(s.Host) }, `^%s$`},
		{"vCenter", f.VCenters, func(s *machine.Surveyed) []string { return hostNames(s.VCenter) }, `^%s$`},
		{"name", f.Names, func(s *machine.Surveyed) []string { return []string{s.Name, s.ID} }, `^%s$`},
		{"tag", f.Tags, func(s *machine.Surveyed) (tags []string) {
			for _, tag := range s.Tags {
				tags = append(tags, tag.Category+"="+tag.Name, tag.Name)
			}
			return tags
		}, `^%s$`},
	}
	return slices.DeleteFunc(all, func(c criterion) bool { return len(c.patterns) == 0 })
}

// hostNames adds the short form of a name that is not an address.
func hostNames(name string) []string {
	if short, _, _ := strings.Cut(name, "."); strings.Trim(short, "0123456789") != "" {
		return []string{name, short}
	}
	return []string{name}
}

var wildcards = strings.NewReplacer(`\*`, ".*", `\?`, ".")

// compile refuses a pattern that matches nothing, since that is most likely a slip.
func (f Filter) compile(estate []machine.Surveyed) (func(*machine.Surveyed) bool, error) {
	var all [][]func(*machine.Surveyed) bool
	for _, c := range f.criteria() {
		var either []func(*machine.Surveyed) bool
		for _, pattern := range c.patterns {
			expression, err := regexp.Compile("(?is)" + fmt.Sprintf(c.around, wildcards.Replace(regexp.QuoteMeta(norm.NFC.String(pattern)))))
			if err != nil {
				return nil, fmt.Errorf("the %s %.80q cannot be read: %w", c.what, pattern, err)
			}
			matches := func(s *machine.Surveyed) bool {
				return slices.ContainsFunc(c.values(s), func(value string) bool { return expression.MatchString(norm.NFC.String(value)) })
			}
			if !slices.ContainsFunc(estate, func(s machine.Surveyed) bool { return matches(&s) }) {
				return nil, fmt.Errorf("no VM has the %s %q: %s", c.what, pattern, c.offer(estate))
			}
			either = append(either, matches)
		}
		all = append(all, either)
	}
	return func(s *machine.Surveyed) bool {
		for _, either := range all {
			if !slices.ContainsFunc(either, func(matches func(*machine.Surveyed) bool) bool { return matches(s) }) {
				return false
			}
		}
		return true
	}, nil
}

const maxOffered = 10

func (c criterion) offer(estate []machine.Surveyed) string {
	present := map[string]bool{}
	for i := range estate {
		if values := c.values(&estate[i]); len(values) > 0 && values[0] != "" {
			present[values[0]] = true
		}
	}
	values := slices.Sorted(maps.Keys(present))
	switch {
	case len(values) == 0:
		return "no VM here has any"
	case len(values) > maxOffered:
		values = append(values[:maxOffered], fmt.Sprintf("%d more", len(values)-maxOffered))
	}
	return "there are " + strings.Join(values, ", ")
}

// blindSpots counts the VMs that a filter left out only because an export has a blank for them.
func (f Filter) blindSpots(estate []machine.Surveyed) (notes []string) {
	for _, c := range f.criteria() {
		blank := 0
		for i := range estate {
			if values := c.values(&estate[i]); len(values) > 0 && values[0] == "" {
				blank++
			}
		}
		if blank > 0 {
			notes = append(notes, fmt.Sprintf("No %s is given for %d of the VMs, so the filter could not match them by it.", c.what, blank))
		}
	}
	return notes
}
