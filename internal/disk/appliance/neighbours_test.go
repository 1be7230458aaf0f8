package appliance

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/testkit/qemutest"
)

// opens returns the size of a file's disk, or why it is refused.
func opens(t *testing.T, path string) (int64, error) {
	t.Helper()
	a, err := Open(path, Options{})
	if err != nil {
		return 0, err
	}
	return a.Disks[0].Bytes, a.Close()
}

func TestOnePieceOfASplitDiskIsRefused(t *testing.T) {
	dir := t.TempDir()
	qemutest.Run(t, "create", "-f", "vmdk", "-o", "subformat=twoGbMaxExtentSparse", filepath.Join(dir, "disk.vmdk"), "2052M")
	size, err := opens(t, filepath.Join(dir, "disk.vmdk"))
	require.NoError(t, err)
	assert.EqualValues(t, 2052<<20, size)
	for _, piece := range []string{"disk-s001.vmdk", "disk-s002.vmdk"} {
		_, err := opens(t, filepath.Join(dir, piece))
		require.ErrorContains(t, err, "only a piece of the disk that disk.vmdk describes")
	}
	require.NoError(t, os.Remove(filepath.Join(dir, "disk.vmdk")))
	_, err = opens(t, filepath.Join(dir, "disk-s002.vmdk"))
	assert.ErrorContains(t, err, "one piece of a split disk")
}

func TestADiskBesideItsSnapshotIsRefused(t *testing.T) {
	for subformat, names := range map[string][]string{"monolithicFlat": {"vm.vmdk", "vm-flat.vmdk"}, "monolithicSparse": {"vm.vmdk"}} {
		dir := t.TempDir()
		for _, disk := range []string{"vm.vmdk", "other.vmdk"} {
			qemutest.Run(t, "create", "-f", "vmdk", "-o", "subformat="+subformat, filepath.Join(dir, disk), "1M")
		}
		for _, name := range names {
			_, err := opens(t, filepath.Join(dir, name))
			require.NoError(t, err, name)
		}
		qemutest.Run(t, "create", "-f", "vmdk", "-b", "vm.vmdk", "-F", "vmdk", filepath.Join(dir, "vm-000001.vmdk"))
		for _, name := range names {
			_, err := opens(t, filepath.Join(dir, name))
			require.ErrorContains(t, err, "vm-000001.vmdk beside it", name)
		}
		_, err := opens(t, filepath.Join(dir, "other.vmdk"))
		require.NoError(t, err, "a disk that has no snapshot")
	}
}

func TestWhichDeltasOfESXiBelongToADisk(t *testing.T) {
	const base = "# Disk DescriptorFile\nCID=0A1B2C3D\nparentCID=ffffffff\nRW 2 VMFS \"vm-flat.vmdk\"\n"
	for delta, refused := range map[string]bool{
		"parentCID=0a1b2c3d\r\nparentFileNameHint=\"VM.vmdk\"":                  true,
		"parentCID=0a1b2c3d\nparentFileNameHint=\"/vmfs/volumes/a/vm/vm.vmdk\"": true,
		"parentCID=99999999\nparentFileNameHint=\"/vmfs/volumes/b/vm/vm.vmdk\"": false,
		"parentCID=0a1b2c3d\nparentFileNameHint=\"vm_1.vmdk\"":                  false,
	} {
		dir := folder{
			"vm.vmdk": []byte(base), "vm-flat.vmdk": bytes.Repeat([]byte{1}, 1024),
			"vm-000001.vmdk": []byte("# Disk DescriptorFile\n" + delta + "\nRW 2 SESPARSE \"vm-000001-sesparse.vmdk\"\n"),
		}.write(t)
		_, err := opens(t, filepath.Join(dir, "vm.vmdk"))
		assert.Equal(t, refused, err != nil, "%s: %v", delta, err)
	}
}
