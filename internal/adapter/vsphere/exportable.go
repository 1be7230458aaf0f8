package vsphere

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/api"
)

const (
	exportPrivilege = "VApp.Export"
	cancelPrivilege = "Global.CancelTask"
)

// CheckExportable refuses a VM that vSphere would not export, or not for this user,
// and warns of a user who could not end a lost export. It changes nothing.
func (v *VCenter) CheckExportable(ctx context.Context, id string) (warnings []string, err error) {
	raw, err := v.read(ctx, id, "config.keyId", "config.template", "config.hardware.device", "runtime", "disabledMethod")
	if err != nil {
		return nil, err
	}
	config := value(raw.Config)
	devices := object.VirtualDeviceList(config.Hardware.Device)
	if config.KeyId != nil || len(devices.SelectByType((*types.VirtualTPM)(nil))) > 0 {
		return nil, api.Errorf(api.CodeDeviceUnsupported,
			"vSphere does not export a VM that has a vTPM or is encrypted, so the direct engine cannot copy it. Use --engine forklift or --engine mover, or suspend BitLocker, remove the vTPM and decrypt the VM.")
	}
	// vCenter also lists the methods that a VM's state rules out, so the list says something only of one that is simply off.
	simplyOff := raw.Runtime.PowerState == types.VirtualMachinePowerStatePoweredOff && raw.Runtime.ConnectionState == types.VirtualMachineConnectionStateConnected &&
		raw.Runtime.Question == nil && !config.Template
	if simplyOff && slices.Contains(raw.DisabledMethod, "ExportVm") {
		return nil, api.Errorf(api.CodeVMNotImportable,
			"vCenter has disabled the VM's export, for a task that is under way or for another product, such as a backup. End that, or use --engine forklift.")
	}
	for _, device := range devices {
		if err := v.checkImage(ctx, device); err != nil {
			return nil, err
		}
	}
	lacking, err := v.lacking(ctx, id, exportPrivilege, cancelPrivilege)
	if slices.Contains(lacking, exportPrivilege) {
		return nil, v.denied(exportPrivilege)
	}
	if lacking != nil {
		warnings = []string{fmt.Sprintf(
			"vCenter user %s lacks the privilege %s. If a worker dies during the copy, the source stays locked for about five minutes more.", v.login.User, cancelPrivilege)}
	}
	return warnings, err
}

// checkImage refuses a drive whose image cannot be seen to exist. An export fails on one that is gone (vmware/govmomi#2194).
func (v *VCenter) checkImage(ctx context.Context, device types.BaseVirtualDevice) error {
	var image types.VirtualDeviceFileBackingInfo
	switch backing := device.GetVirtualDevice().Backing.(type) {
	case *types.VirtualCdromIsoBackingInfo:
		image = backing.VirtualDeviceFileBackingInfo
	case *types.VirtualFloppyImageBackingInfo:
		image = backing.VirtualDeviceFileBackingInfo
	}
	if image.FileName == "" {
		return nil
	}
	const eject = "Eject it by setting the drive to Client Device"
	exists, err := v.fileExists(ctx, image)
	if coded, ok := errors.AsType[*api.Error](err); ok && coded.Code == api.CodePermissionDenied {
		return api.Errorf(api.CodeDeviceUnsupported, "The VM has the image %q mounted. Its export fails if that file is gone, and vCenter user %s may not look. %s, or grant Datastore.Browse on its datastore.",
			image.FileName, v.login.User, eject)
	}
	if err == nil && !exists {
		return api.Errorf(api.CodeDeviceUnsupported, "The VM has the image %q mounted, which is on no datastore that can be read, so its export would fail. %s.", image.FileName, eject)
	}
	return err
}

func (v *VCenter) fileExists(ctx context.Context, file types.VirtualDeviceFileBackingInfo) (bool, error) {
	var place object.DatastorePath
	if file.Datastore == nil || !place.FromString(file.FileName) {
		return false, nil
	}
	spec := &types.HostDatastoreBrowserSearchSpec{MatchPattern: []string{path.Base(place.Path)}}
	if place.Path = path.Dir(place.Path); place.Path == "." {
		place.Path = ""
	}
	var search *object.Task
	err := v.call(ctx, func(client *vim25.Client) error {
		var datastore mo.Datastore
		err := property.DefaultCollector(client).RetrieveOne(ctx, *file.Datastore, []string{"browser"}, &datastore)
		if err == nil {
			search, err = object.NewHostDatastoreBrowser(client, datastore.Browser).SearchDatastore(ctx, place.String(), spec)
		}
		return err
	})
	var result types.AnyType
	if err == nil {
		result, err = v.awaitTask(ctx, search.Reference(), func() error { return nil })
	}
	var ofFile types.BaseFileFault
	var ofDatastore types.BaseInvalidDatastore
	_, noFolder := fault.As(err, &ofFile)
	_, noDatastore := fault.As(err, &ofDatastore)
	if noFolder || noDatastore || fault.Is(err, &types.ManagedObjectNotFound{}) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("look for %s: %w", file.FileName, err)
	}
	found, _ := result.(types.HostDatastoreBrowserSearchResults)
	return len(found.File) > 0, nil
}

// TryExport asks for the export of a VM that runs. vCenter refuses that in any case, but for a cause other than the power
// if there is one, such as a product that has disabled the method. Nothing else shows that before the shutdown.
func (v *VCenter) TryExport(ctx context.Context, id string) error {
	raw, err := v.read(ctx, id, "runtime.powerState")
	if err != nil || raw.Runtime.PowerState != types.VirtualMachinePowerStatePoweredOn {
		return err
	}
	err = v.call(ctx, func(client *vim25.Client) error {
		lease, err := object.NewVirtualMachine(client, vmRef(id)).Export(ctx)
		if err == nil {
			// The VM has just stopped, or the refusal is in the lease. One that cannot be aborted has failed, or times out.
			_ = lease.Abort(ctx, nil)
		}
		return err
	})
	if !soap.IsSoapFault(err) {
		return err
	}
	if refusal, lasting := errors.AsType[*api.Error](explainExport(id, err)); lasting {
		return refusal
	}
	return nil
}
