package fence

import (
	"context"
	"errors"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
)

// Check refuses an import whose source could not be fenced. An import that is starting has the default written into its
// record's input. One that lacks it began before there were fences: it was accepted without these privileges, and is only warned.
func Check(ctx context.Context, imp *execution.Import, starting bool) (warnings []string, err error) {
	in := &imp.Record.Input
	if in.Fence == api.FenceNone || imp.Record.Transfer.IsUpload() {
		return nil, nil
	}
	if starting {
		in.Fence = api.FenceDisconnect
	}
	err = checkPrivileges(ctx, imp)
	denial, denied := errors.AsType[*api.Error](err)
	switch {
	case !denied || denial.Code != api.CodePermissionDenied:
		return nil, err
	case in.Fence == "":
		return []string{"The source cannot be fenced after the cutover. " + denial.Message}, nil
	}
	return nil, api.Errorf(api.CodePermissionDenied,
		"The source could not be fenced after the cutover. %s Or import with --fence none (fence), which leaves the source able to join the network.", denial.Message)
}

func checkPrivileges(ctx context.Context, imp *execution.Import) error {
	vcenter, settings, err := read(ctx, imp)
	if err != nil {
		return err
	}
	planned, err := Plan(ctx, vcenter, settings, imp.Record)
	if err != nil {
		return err
	}
	return vcenter.CheckFencePrivileges(ctx, settings, planned)
}
