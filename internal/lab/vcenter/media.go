package vcenter

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/lab/estate"
)

// addMedia adds the devices that have a file and are no disk. Images lie outside the VM's folder, as in a library of ISOs.
func (v *VCenter) addMedia(devices object.VirtualDeviceList, vm *VM, directory string) (object.VirtualDeviceList, error) {
	datastore := v.datastore(vm.Datastore).Reference()
	file := func(suffix string) types.VirtualDeviceFileBackingInfo {
		return types.VirtualDeviceFileBackingInfo{FileName: strings.TrimSuffix(directory, "/") + suffix, Datastore: &datastore}
	}
	mount := func(state, suffix string) (types.VirtualDeviceFileBackingInfo, error) {
		image := file(suffix)
		if vm.media = append(vm.media, image.FileName); state == estate.Missing {
			return image, nil
		}
		return image, os.WriteFile(v.imagePath(image.FileName), nil, 0o600)
	}
	// The keys of the IDE and SIO controllers that every VM has.
	const ide, sio = 200, 400
	device := func(controller int32, backing types.BaseVirtualDeviceBackingInfo) types.VirtualDevice {
		return types.VirtualDevice{Key: devices.NewKey(), ControllerKey: controller, Backing: backing, Connectable: &types.VirtualDeviceConnectInfo{StartConnected: true}}
	}
	if vm.ISO != "" {
		image, err := mount(vm.ISO, ".iso")
		if err != nil {
			return nil, err
		}
		devices = append(devices, &types.VirtualCdrom{VirtualDevice: device(ide, &types.VirtualCdromIsoBackingInfo{VirtualDeviceFileBackingInfo: image})})
	}
	if vm.Floppy != "" {
		image, err := mount(vm.Floppy, ".flp")
		if err != nil {
			return nil, err
		}
		devices = append(devices, &types.VirtualFloppy{VirtualDevice: device(sio, &types.VirtualFloppyImageBackingInfo{VirtualDeviceFileBackingInfo: image})})
	}
	if vm.SerialFile {
		devices = append(devices, &types.VirtualSerialPort{VirtualDevice: device(sio, &types.VirtualSerialPortFileBackingInfo{VirtualDeviceFileBackingInfo: file("/serial.log")})})
	}
	return devices, nil
}

func (v *VCenter) imagePath(file string) string {
	var parsed object.DatastorePath
	parsed.FromString(file)
	return filepath.Join(v.datastore(parsed.Datastore).Summary.Url, parsed.Path)
}

// missingMedia returns a mounted image whose file is gone, or "". vCenter exports no such VM (vmware/govmomi#2194).
func (v *VCenter) missingMedia(vm *VM) string {
	for _, file := range vm.media {
		if _, err := os.Stat(v.imagePath(file)); err != nil {
			return file
		}
	}
	return ""
}

// authorizeSearch refuses to look for the image of a VM for which the account lacks the privilege.
func (v *VCenter) authorizeSearch(method *simulator.Method) types.BaseMethodFault {
	spec := method.Body.(*types.SearchDatastore_Task).SearchSpec
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, vm := range v.vms {
		for _, file := range vm.media {
			if _, name, _ := strings.Cut(file, "] "); spec != nil && slices.Contains(spec.MatchPattern, name) && slices.Contains(vm.Denied, "Datastore.Browse") {
				return &types.NoPermission{Object: &method.This, PrivilegeId: "Datastore.Browse"}
			}
		}
	}
	return nil
}

// DeleteMedia deletes the files of a VM's images, and leaves them mounted.
func (v *VCenter) DeleteMedia(vm *VM) error {
	for _, file := range vm.media {
		if err := os.Remove(v.imagePath(file)); err != nil {
			return err
		}
	}
	return nil
}
