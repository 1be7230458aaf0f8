package readiness

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/internal/rules/machine"
)

// need is something that the inventory shows a guest may need, to work on the target's hardware.
type need struct {
	// what is a few words for a table, and risk says what may happen if it is not done.
	what, risk string
}

// UnadaptedRisks lists, as sentences, what the inventory shows may fail in a guest whose copy is not adapted.
func UnadaptedRisks(vm machine.VM) (risks []string) {
	for _, n := range needs(vm, strings.HasPrefix(vm.GuestID, "win")) {
		risks = append(risks, n.risk)
	}
	return risks
}

func needs(vm machine.VM, windows bool) (found []need) {
	switch {
	case vm.NoSATAController && windows:
		found = append(found, need{"SATA boot driver",
			"The source has no SATA controller, so Windows may have turned that driver off, and stop with INACCESSIBLE_BOOT_DEVICE on the target's SATA disks."})
	case vm.NoSATAController:
		found = append(found, need{"disk drivers",
			"The source has no SATA controller, so the guest may lack the driver for the target's disks, and not find its root file system."})
	}
	// Windows Setup installs the fallback loader itself.
	if vm.Firmware.EFI && !windows {
		found = append(found, need{"EFI fallback loader",
			"EFI variables and boot entries are not carried over, so a guest with no loader at EFI/BOOT/BOOTX64.EFI stops in the EFI shell."})
	}
	if risk := addressRisk(vm.NICs, windows); risk != "" {
		found = append(found, need{"network settings", risk})
	}
	switch {
	case len(vm.LeftOut) > 0 && !windows:
		found = append(found, need{"device names", "A disk is left out, so a mount of it will fail, and one that names a device such as /dev/sdb may get another disk."})
	case len(vm.Disks) > 1 && windows:
		found = append(found, need{"data disks online", "Windows may leave its data disks offline when they appear on a new controller."})
	case !windows && slices.ContainsFunc(vm.Disks, func(d machine.Disk) bool { return d.Bus == "nvme" }):
		found = append(found, need{"device names", "The NVMe disks get new names, so a mount or a boot loader entry that names /dev/nvme… will fail."})
	case len(vm.Disks) > 1:
		found = append(found, need{"device names", "The disks may get other names, so a mount that names a device such as /dev/sdb may fail."})
	}
	return found
}

func addressRisk(nics []machine.NIC, windows bool) string {
	var static []string
	atRisk := false
	for _, nic := range nics {
		// Windows asks for a lease on any new adapter. Linux does so only on one that its settings name.
		atRisk = atRisk || !nic.Disconnected && (!windows || !nic.DHCP)
		if !nic.Disconnected && !nic.DHCP && len(nic.Addresses) > 0 {
			static = append(static, nic.Addresses[0])
		}
	}
	lost := "its network settings"
	if len(static) > 0 {
		lost = strings.Join(static, " and ")
	}
	switch {
	case !atRisk:
		return ""
	case windows:
		return fmt.Sprintf("Windows sees new network adapters, and leaves static addresses on the old ones, so the guest may come up without %s.", lost)
	}
	return fmt.Sprintf("The network adapters get new names and places, so the guest may come up without %s.", lost)
}
