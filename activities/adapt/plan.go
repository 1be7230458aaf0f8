package adapt

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/tooljob"
	"github.com/vmferry/vmferry/internal/guest"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// planOf tells the Job what the guest had on the source, and what it will have on the target.
func planOf(imp *execution.Import, claims []*corev1.PersistentVolumeClaim) guest.Plan {
	rec, hardware := imp.Record, imp.Record.Hardware
	plan := guest.Plan{
		Mode: rec.Adapting.Mode, Scratch: tooljob.ScratchPath, EFI: hardware.Firmware.EFI, SecureBoot: hardware.Firmware.SecureBoot,
		DiskBus: rec.Input.DiskBus, NICModel: cmp.Or(hardware.NICModel, "virtio"),
		Announce: rec.StartsTarget() && (len(rec.Input.Checks) == 0 || slices.Contains(rec.Input.Checks, api.CheckBoot)),
	}
	if plan.Mode == api.AdaptVirtV2V && imp.Images.VirtioWin != "" {
		plan.VirtioWin = tooljob.VirtioWinPath
	}
	for i, claim := range claims {
		plan.Disks = append(plan.Disks, guestDisk(rec.VM.Disks[i], tooljob.DiskPath(i, claim)))
	}
	for _, disk := range rec.VM.LeftOut {
		plan.LeftOut = append(plan.LeftOut, guestDisk(disk, ""))
	}
	for i, adapter := range hardware.Adapters {
		nic, place := rec.VM.NICs[i], hardware.Place(adapter)
		plan.Adapters = append(plan.Adapters, guest.Adapter{MAC: nic.MAC, PCISlot: nic.PCISlot, Addresses: nic.Addresses, Place: place})
	}
	return plan
}

func guestDisk(disk machine.Disk, path string) guest.Disk {
	return guest.Disk{Path: path, Bus: disk.Bus, Controller: disk.Controller, Unit: disk.Unit, PCISlot: disk.ControllerSlot, Model: disk.ControllerModel, UUID: disk.UUID}
}
