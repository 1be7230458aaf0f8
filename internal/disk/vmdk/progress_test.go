package vmdk_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/disk/vmdk"
)

// withProgress puts a progress marker for each sector before the first grain of an export.
func withProgress(image []byte, sectors ...uint64) []byte {
	const overhead = 128 * 512
	var markers []byte
	for _, reached := range sectors {
		marker := make([]byte, 512)
		binary.LittleEndian.PutUint32(marker[12:], 4)
		binary.LittleEndian.PutUint64(marker[16:], reached)
		markers = append(markers, marker...)
	}
	return slices.Concat(image[:overhead], markers, image[overhead:])
}

func TestProgressMarkersArePassedOver(t *testing.T) {
	disk := patched(8<<20, 0, 7<<20)
	image := byHost(t, disk)
	require.True(t, bytes.Contains(image, []byte("\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x04\x00\x00\x00")), "the stand-in's host sends them")
	assert.Equal(t, disk, asQEMUReads(t, image))
	streamed, err := stream(bytes.NewReader(image))
	require.NoError(t, err)
	assert.Equal(t, disk, streamed)
	opened, err := file(image)
	require.NoError(t, err)
	assert.Equal(t, disk, opened)
}

func TestProgressThatLeadsNowhereIsRefused(t *testing.T) {
	empty := byHost(t, make([]byte, 2*grain))
	_, err := stream(bytes.NewReader(withProgress(empty, 0, 100, 100, 100, 100, 256)))
	require.NoError(t, err)
	for name, sectors := range map[string][]uint64{"backwards": {200, 100}, "past the end": {257}, "standing still": slices.Repeat([]uint64{100}, 1000)} {
		_, err := stream(bytes.NewReader(withProgress(empty, sectors...)))
		require.ErrorIs(t, err, vmdk.ErrCorrupt, name)
	}
}

func TestAnExportOfVMwaresOwnWithProgressMarkersIsRead(t *testing.T) {
	dir := os.Getenv("VMFERRY_REFERENCE_DIR")
	if dir == "" {
		t.Skip("VMFERRY_REFERENCE_DIR is not set")
	}
	s, err := vmdk.NewStream(bytes.NewReader(read(t, filepath.Join(dir, "vmdk", "vmware-progress-markers.vmdk"))))
	require.NoError(t, err)
	length, err := io.Copy(io.Discard, s)
	require.NoError(t, err)
	assert.EqualValues(t, 8<<30, length)
}

func TestADiskWithLargeSectorsIsRefused(t *testing.T) {
	const descriptor = "RW 8 VMFS \"disk-flat.vmdk\"\nddb.logicalSectorSize = "
	_, err := vmdk.ParseDescriptor(descriptor + `"512"`)
	require.NoError(t, err)
	_, err = vmdk.ParseDescriptor(descriptor + `"4096"`)
	assert.ErrorContains(t, err, "sectors of 4096 bytes")
}
