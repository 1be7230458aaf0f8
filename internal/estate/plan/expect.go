package plan

import (
	"cmp"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/estate/assess"
	"github.com/vmferry/vmferry/internal/rules/identity"
)

// expectedVM is all that the survey knows to tell the VM from another with its id.
func expectedVM(m *member) api.ExpectedVM {
	want := api.ExpectedVM{UUID: cmp.Or(identity.UUID(m.Source.InstanceUUID), identity.UUID(m.Source.BIOSUUID))}
	if m.Name != m.ref {
		want.Name = m.Name
	}
	return want
}

// expectedVCenter takes each part from the first VM that has it, since an export may leave cells empty.
func expectedVCenter(vms []assess.VM) (want api.ExpectedVCenter) {
	for _, vm := range vms {
		want.UUID = cmp.Or(want.UUID, identity.UUID(vm.Source.VCenterUUID))
		// An export with no server's name has the UUID in its place.
		if identity.UUID(vm.VCenter) == "" {
			want.Server = cmp.Or(want.Server, vm.VCenter)
		}
	}
	return want
}

// checkRow refuses a row whose id, name and UUID do not all mean the VM that was found for it, as in a sheet from another vCenter.
func (r *sheetReader) checkRow(row Row, vm *assess.VM) {
	hasUUID := identity.UUID(vm.Source.InstanceUUID)+identity.UUID(vm.Source.BIOSUUID) != ""
	named := row.VM == "" || fold(row.VM) == fold(row.ID) || len(keep(r.estate.find(row.VM), func(other *assess.VM) bool { return other.Source == vm.Source })) > 0 || fold(row.VM) == fold(vm.Name)
	switch {
	case identity.UUID(row.UUID) != "" && hasUUID && !identity.HasUUID(vm.Source.VM, row.UUID):
		r.fail(row, "%s does not have the UUID %s: see that the sheet is of this vCenter, and correct the row", vm.Name, row.UUID)
	case !named && !identity.HasUUID(vm.Source.VM, row.UUID):
		r.fail(row, "%s is %q in this estate, and not %q: see that the sheet is of this vCenter, and correct or clear one of the two cells", vm.ID, vm.Name, row.VM)
	}
}
