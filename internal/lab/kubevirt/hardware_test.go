package kubevirt

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/vmferry/vmferry/internal/lab/control"
)

func TestTheVMGoesBeforeItsPreferenceAndThatBeforeTheDefaults(t *testing.T) {
	const windows = `{devices: {preferredDiskBus: virtio, preferredInterfaceModel: e1000e}, firmware: {preferredEfi: {}}}`
	for name, c := range map[string]struct{ bootloader, disk, adapter, preference, want string }{
		"the defaults":            {want: "efi=false secure=false sata virtio"},
		"the preference":          {preference: windows, want: "efi=true secure=true virtio e1000e"},
		"the VM":                  {"bios: {}", "bus: scsi", "model: e1000", windows, "efi=false secure=false scsi e1000"},
		"the VM's plain EFI":      {bootloader: "efi: {secureBoot: false}", preference: windows, want: "efi=true secure=false virtio e1000e"},
		"a preferred plain EFI":   {preference: `firmware: {preferredEfi: {secureBoot: false}}`, want: "efi=true secure=false sata virtio"},
		"a deprecated preference": {preference: `firmware: {preferredUseEfi: true, preferredUseSecureBoot: false}`, want: "efi=true secure=false sata virtio"},
	} {
		t.Run(name, func(t *testing.T) {
			var spec control.VMISpec
			var preference preferred
			require.NoError(t, yaml.Unmarshal([]byte(c.preference), &preference))
			require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, `
domain:
  resources: {requests: {memory: 2Gi}}
  firmware: {bootloader: {%s}}
  devices:
    disks: [{name: root, bootOrder: 1, disk: {%s}}]
    interfaces: [{name: default, %s}, {name: lan, macAddress: "00:50:56:aa:bb:01"}]
networks: [{name: default, pod: {}}, {name: lan, multus: {networkName: tenant/lan}}]`, c.bootloader, c.disk, c.adapter), &spec))

			h, err := hardwareOf(spec, preference, guestSize{}, map[string]string{"root": "/volume"})

			require.NoError(t, err)
			assert.Equal(t, c.want, fmt.Sprintf("efi=%t secure=%t %s %s", h.EFI, h.SecureBoot, h.Disks[0].Bus, h.Adapters[0].Model))
			assert.Equal(t, "2048 /volume 1  tenant/lan 00:50:56:aa:bb:01",
				fmt.Sprint(h.MemoryMiB, " ", h.Disks[0].Path, " ", h.Disks[0].BootOrder, " ", h.Adapters[0].Attachment, " ", h.Adapters[1].Attachment, " ", h.Adapters[1].MAC))
		})
	}
}
