// Package appliancetest makes OVAs for tests.
package appliancetest

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/testkit/qemutest"
)

const descriptor = `<?xml version="1.0" encoding="UTF-8"?>
<Envelope xmlns="http://schemas.dmtf.org/ovf/envelope/1" xmlns:ovf="http://schemas.dmtf.org/ovf/envelope/1" xmlns:vmw="http://www.vmware.com/schema/ovf"
  xmlns:rasd="http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2/CIM_ResourceAllocationSettingData">
  <References>
%s  </References>
  <DiskSection>
%s  </DiskSection>
  <VirtualSystem ovf:id="vm">
    <Name>Shop</Name>
    <OperatingSystemSection ovf:id="94" vmw:osType="ubuntu64Guest"/>
    <VirtualHardwareSection>
      <Item><rasd:InstanceID>1</rasd:InstanceID><rasd:ResourceType>3</rasd:ResourceType><rasd:VirtualQuantity>6</rasd:VirtualQuantity><vmw:CoresPerSocket>2</vmw:CoresPerSocket></Item>
      <Item><rasd:AllocationUnits>byte * 2^20</rasd:AllocationUnits><rasd:InstanceID>2</rasd:InstanceID><rasd:ResourceType>4</rasd:ResourceType><rasd:VirtualQuantity>3072</rasd:VirtualQuantity></Item>
      <Item><rasd:Address>0</rasd:Address><rasd:InstanceID>3</rasd:InstanceID><rasd:ResourceType>6</rasd:ResourceType></Item>
      <Item><rasd:Connection>VM Network</rasd:Connection><rasd:InstanceID>4</rasd:InstanceID><rasd:ResourceType>10</rasd:ResourceType></Item>
%s      <vmw:Config vmw:key="firmware" vmw:value="efi"/>
      <vmw:Config vmw:key="bootOptions.efiSecureBootEnabled" vmw:value="true"/>
    </VirtualHardwareSection>
  </VirtualSystem>
</Envelope>
`

// Export returns the files of a VM named Shop with these raw disks: shop.ovf, shop.mf, shop-disk1.vmdk and so on. It has 6 CPUs
// in 3 sockets, 3 GiB and Secure Boot. The descriptor lists the disks last first, so only their addresses give the order.
func Export(t testing.TB, disks ...string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	var references, described, items string
	for i, raw := range slices.Backward(disks) {
		name := fmt.Sprintf("shop-disk%d.vmdk", i+1)
		image := filepath.Join(t.TempDir(), name)
		qemutest.Convert(t, raw, image, qemutest.StreamOptimized...)
		info, err := os.Stat(raw)
		require.NoError(t, err)
		files[name], err = os.ReadFile(image)
		require.NoError(t, err)
		references += fmt.Sprintf("    <File ovf:id=\"file%d\" ovf:href=%q/>\n", i+1, name)
		described += fmt.Sprintf("    <Disk ovf:diskId=\"vmdisk%d\" ovf:fileRef=\"file%[1]d\" ovf:capacity=\"%d\"/>\n", i+1, info.Size())
		items += fmt.Sprintf("      <Item><rasd:AddressOnParent>%d</rasd:AddressOnParent><rasd:HostResource>ovf:/disk/vmdisk%d</rasd:HostResource>"+
			"<rasd:InstanceID>%d</rasd:InstanceID><rasd:Parent>3</rasd:Parent><rasd:ResourceType>17</rasd:ResourceType></Item>\n", i, i+1, 10+i)
	}
	files["shop.ovf"] = fmt.Appendf(nil, descriptor, references, described, items)
	var manifest []byte
	for _, name := range slices.Sorted(maps.Keys(files)) {
		manifest = fmt.Appendf(manifest, "SHA256(%s)= %x\n", name, sha256.Sum256(files[name]))
	}
	files["shop.mf"] = manifest
	return files
}

// Pack writes files as an OVA, with any further members after them, and returns its path.
func Pack(t testing.TB, files map[string][]byte, empty ...*tar.Header) string {
	t.Helper()
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(files))) {
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name])), Mode: 0o644}))
		_, err := archive.Write(files[name])
		require.NoError(t, err)
	}
	for _, header := range empty {
		require.NoError(t, archive.WriteHeader(header))
	}
	require.NoError(t, archive.Close())
	path := filepath.Join(t.TempDir(), "shop.ova")
	require.NoError(t, os.WriteFile(path, packed.Bytes(), 0o600))
	return path
}
