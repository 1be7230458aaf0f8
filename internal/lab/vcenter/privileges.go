package vcenter

import (
	"slices"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

// authorizer answers for an object on which the account lacks privileges. The simulator grants them all.
type authorizer struct {
	types.ManagedObjectReference
	denied []string
}

func (v *VCenter) authorize(method *simulator.Method) mo.Reference {
	denied := v.deniedOn(method.Body.(*types.HasPrivilegeOnEntity).Entity.Value)
	if denied == nil {
		return nil
	}
	method.This.Type = "Authorizer"
	return &authorizer{method.This, denied}
}

// HasPrivilegeOnEntity is called by the simulator, by name.
func (a *authorizer) HasPrivilegeOnEntity(request *types.HasPrivilegeOnEntity) soap.HasFault {
	answer := &privilegesBody{Res: new(privileges)}
	for _, privilege := range request.PrivId {
		answer.Res.Granted = append(answer.Res.Granted, !slices.Contains(a.denied, privilege))
	}
	return answer
}

// privilegesBody stands in for govmomi's, whose encoding leaves out each false.
type privilegesBody struct {
	Res *privileges `xml:"HasPrivilegeOnEntityResponse"`
}

type privileges struct {
	Granted []bool `xml:"returnval"`
}

func (*privilegesBody) Fault() *soap.Fault { return nil }
