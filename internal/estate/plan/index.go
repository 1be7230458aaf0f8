package plan

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/vmferry/vmferry/internal/estate/assess"
)

// index finds VMs by what a sheet calls them. machine.Find would read the whole estate for each row.
type index struct {
	byID, byName map[string][]*assess.VM
}

func fold(name string) string {
	return strings.ToLower(strings.Join(strings.Fields(norm.NFC.String(name)), " "))
}

func newIndex(a assess.Assessment) *index {
	x := &index{byID: map[string][]*assess.VM{}, byName: map[string][]*assess.VM{}}
	vcenter := ""
	if len(a.VMs) > 0 {
		vcenter = a.VMs[0].VCenter
	}
	for _, vms := range [][]assess.VM{a.VMs, a.Others} {
		for i := range vms {
			if vm := &vms[i]; vm.Verdict != "" || vm.VCenter == vcenter {
				x.byID[vm.ID], x.byName[fold(vm.Name)] = append(x.byID[vm.ID], vm), append(x.byName[fold(vm.Name)], vm)
			}
		}
	}
	delete(x.byID, "")
	return x
}

// find returns the VMs that a name, an id, the end of a path or a DNS name could mean.
func (x *index) find(query string) []*assess.VM {
	folded := fold(query)
	named := x.byName[folded]
	if exact := keep(named, func(vm *assess.VM) bool { return vm.Name == query }); len(exact) > 0 {
		named = exact
	}
	if found := slices.Compact(slices.Concat(x.byID[folded], named)); len(found) > 0 {
		return found
	}
	if at := strings.LastIndex(folded, "/"); at >= 0 {
		return keep(x.byName[folded[at+1:]], func(vm *assess.VM) bool {
			return strings.HasSuffix("/"+fold(vm.Source.Path), "/"+strings.TrimPrefix(folded, "/"))
		})
	}
	if host, domain, _ := strings.Cut(folded, "."); strings.Contains(domain, ".") {
		return x.byName[host]
	}
	return nil
}

func keep(vms []*assess.VM, is func(*assess.VM) bool) []*assess.VM {
	return slices.DeleteFunc(slices.Clone(vms), func(vm *assess.VM) bool { return !is(vm) })
}

var likeID = regexp.MustCompile(`^vm-\d+$`)

// ref returns what an import can find the VM by, and no other. It is empty if there is nothing.
func (x *index) ref(vm assess.VM) string {
	if vm.ID != "" {
		return vm.ID
	}
	refs := []string{vm.Name, vm.Source.Path}
	if vm.Folder != "" {
		refs = slices.Insert(refs, 1, vm.Folder+"/"+vm.Name)
	}
	for _, ref := range refs {
		if !likeID.MatchString(ref) && len(x.find(ref)) == 1 {
			return ref
		}
	}
	return ""
}
