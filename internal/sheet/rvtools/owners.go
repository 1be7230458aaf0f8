package rvtools

import (
	"slices"
	"strings"

	"github.com/vmferry/vmferry/internal/sheet"
)

// owners finds the VM that a row of another sheet than vInfo is about.
type owners struct{ byID, byUUID, byName map[string][]*entry }

func newOwners(vms []*entry) owners {
	o := owners{map[string][]*entry{}, map[string][]*entry{}, map[string][]*entry{}}
	for _, vm := range vms {
		name := vm.row.Text(colVM)
		o.byID[vm.ID], o.byUUID[vm.InstanceUUID], o.byName[name] = append(o.byID[vm.ID], vm), append(o.byUUID[vm.InstanceUUID], vm), append(o.byName[name], vm)
	}
	delete(o.byID, "")
	delete(o.byUUID, "")
	return o
}

// of returns every VM that the row could be about. A name counts only where there is no id to go by.
func (o owners) of(row sheet.Row) []*entry {
	id, uuid := idOf(row), strings.ToLower(row.Value(colUUID))
	found := o.byID[id]
	if found == nil {
		found = o.byUUID[uuid]
	}
	if found == nil {
		found = o.byName[row.Text(colVM)]
	}
	found = narrow(found, func(vm *entry) bool {
		return agree(vm.ID, id) && agree(vm.row.Value(colServerUUID), row.Value(colServerUUID))
	})
	for _, column := range []*sheet.Column{colServer, colUUID, colVM, colDatacenter, colCluster, colFolder, colHost, colPower} {
		// A lone VM may have moved or stopped while the export ran, but not to another vCenter.
		if len(found) > 1 || column == colServer {
			found = narrow(found, func(vm *entry) bool { return agree(vm.row.Value(column), row.Value(column)) })
		}
	}
	return found
}

func agree(a, b string) bool { return a == "" || b == "" || strings.EqualFold(a, b) }

func narrow(vms []*entry, keep func(*entry) bool) []*entry {
	drop := func(vm *entry) bool { return !keep(vm) }
	if !slices.ContainsFunc(vms, drop) {
		return vms
	}
	return slices.DeleteFunc(slices.Clone(vms), drop)
}
