package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/mapping"
)

// Choices are what a row of the sheet says of one VM's target. They come before the plan's own maps and defaults.
type Choices struct {
	// Networks maps the VM's networks, or api.MapAny.
	Networks map[string]string
	// OnlyNetwork is the target of a row that does not say which of the VM's networks it is for.
	OnlyNetwork   string
	StorageClass  string
	Checks        []api.Check
	LeaveOutDisks []string
}

func (c Choices) equal(other Choices) bool {
	return maps.Equal(c.Networks, other.Networks) && c.OnlyNetwork == other.OnlyNetwork && c.StorageClass == other.StorageClass &&
		slices.Equal(c.Checks, other.Checks) && slices.Equal(c.LeaveOutDisks, other.LeaveOutDisks)
}

// choose gives a member its row's choices, with OnlyNetwork made an entry of Networks.
func (r *sheetReader) choose(row Row, m *member) {
	m.chosen = row.Choices
	if row.LeaveOutDisks != nil && m.problem == "" {
		var err error
		if m.VM, err = m.LeavingOut(row.LeaveOutDisks); err != nil {
			r.fail(row, "%s: %s", m.Name, strings.TrimSuffix(err.Error(), "."))
		}
	}
	var names []string
	for _, nic := range m.Source.Connected() {
		if !slices.Contains(names, nic.Network) {
			names = append(names, nic.Network)
		}
	}
	switch {
	case row.OnlyNetwork == "":
	case len(names) > 1:
		// A VMInstance joins a network once, so all adapters but the first would be lost.
		r.fail(row, "%s is on several networks (%s): say which is for %s, as in %s=%[3]s", m.Name, strings.Join(names, ", "), row.OnlyNetwork, names[0])
	case len(names) == 1 && names[0] != "":
		m.chosen.Networks = map[string]string{names[0]: row.OnlyNetwork}
	default:
		m.chosen.Networks = map[string]string{api.MapAny: row.OnlyNetwork}
	}
	if m.problem != "" || len(names) == 0 {
		return
	}
	for _, from := range slices.Sorted(maps.Keys(row.Networks)) {
		entry := mapping.NewChain(map[string]string{from: row.Networks[from]})
		if !slices.ContainsFunc(m.Source.NICs, func(nic machine.NIC) bool {
			return nic.Network == "" || entry.Find(nic.NetworkID, nic.Network).To != ""
		}) {
			r.fail(row, "%s is not on network %q, but on %s: correct or remove that entry", m.Name, from, strings.Join(names, ", "))
		}
	}
}

// networksCell and checksCell write the choices as a sheet has them, since a plan's CSV file can serve as the next plan's sheet.
func (c Choices) networksCell() string {
	var entries []string
	for _, from := range slices.Sorted(maps.Keys(c.Networks)) {
		entries = append(entries, from+"="+c.Networks[from])
	}
	return strings.Join(entries, "; ")
}

func (c Choices) checksCell() string {
	var checks []string
	for _, check := range c.Checks {
		checks = append(checks, string(check))
	}
	return strings.Join(checks, "; ")
}
