package deploy

import _ "embed"

// WindowsEFIProfile is the VirtualMachineClusterPreference that the chart adds to Cozystack's own.
//
//go:embed chart/files/windows-efi.yaml
var WindowsEFIProfile []byte
