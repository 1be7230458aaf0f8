package qemu

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

const program = "qemu-system-x86_64"

// firmware is a build of OVMF, and the variables that it starts with.
type firmware struct{ code, variables string }

// Where Debian, then Fedora, keep OVMF. The secure variables hold Microsoft's keys, as KubeVirt's do.
var (
	plainFirmware = []firmware{
		{"/usr/share/OVMF/OVMF_CODE_4M.fd", "/usr/share/OVMF/OVMF_VARS_4M.fd"},
		{"/usr/share/edk2/ovmf/OVMF_CODE.fd", "/usr/share/edk2/ovmf/OVMF_VARS.fd"},
	}
	secureFirmware = []firmware{
		{"/usr/share/OVMF/OVMF_CODE_4M.secboot.fd", "/usr/share/OVMF/OVMF_VARS_4M.ms.fd"},
		{"/usr/share/edk2/ovmf/OVMF_CODE.secboot.fd", "/usr/share/edk2/ovmf/OVMF_VARS.secboot.fd"},
	}
)

// CheckInstalled says what this machine lacks to run a guest with the given firmware.
func CheckInstalled(efi, secureBoot bool) error {
	_, err := findInstalled(efi, secureBoot)
	return err
}

func findInstalled(efi, secureBoot bool) (firmware, error) {
	if _, err := exec.LookPath(program); err != nil {
		return firmware{}, errors.New(program + " is not on the PATH: Debian has it in qemu-system-x86")
	}
	if !efi {
		return firmware{}, nil
	}
	candidates := plainFirmware
	if secureBoot {
		candidates = secureFirmware
	}
	for _, f := range candidates {
		_, codeErr := os.Stat(f.code)
		if _, err := os.Stat(f.variables); err == nil && codeErr == nil {
			return f, nil
		}
	}
	return firmware{}, fmt.Errorf("the EFI firmware %s is missing: Debian has it in ovmf", candidates[0].code)
}
