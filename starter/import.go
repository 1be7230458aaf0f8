package starter

import (
	"cmp"
	"context"

	"github.com/vmferry/vmferry/api"
)

// ResolveVM finds a VM's id.
func (c *Client) ResolveVM(ctx context.Context, ref api.VMRef) (api.Source, error) {
	if failure := ref.Validate(); failure != nil {
		return api.Source{}, failure
	}
	return ask[api.Source](ctx, c, api.WorkflowResolveVM, summary("Find %s in %s", ref.VM, ref.Source), 3*answerTimeout, ref)
}

// StartImport starts an import. id may be empty, for api.ImportID.
func (c *Client) StartImport(ctx context.Context, id string, in api.ImportInput) (Run, error) {
	if failure := in.Validate(); failure != nil {
		return Run{}, failure
	}
	vm, err := c.ResolveVM(ctx, api.VMRef{Source: in.Source, VM: in.VM})
	if err != nil {
		return Run{}, err
	}
	in.VM = vm.ID
	return c.start(ctx, cmp.Or(id, api.ImportID(in.Source, vm.ID)), summary("Import %s into %s", vm.Name, in.Namespace), api.WorkflowImportVM, in)
}
