package vmdk_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// padded lays an export of one grain table out as Xen Orchestra does: zeros after the last grain, and then the table and the directory twice.
func padded(image []byte) []byte {
	const sector, tableAndDirectory, footerAndEnd = 512, 7 * 512, 3 * 512
	end := len(image) - footerAndEnd
	grains, tables, footer := image[:end-tableAndDirectory], slices.Clone(image[end-tableAndDirectory:end]), slices.Clone(image[end:])
	out := slices.Concat(grains, make([]byte, 64*sector))
	for range 2 {
		at := len(out) / sector
		binary.LittleEndian.PutUint32(tables[6*sector:], uint32(at+1))
		binary.LittleEndian.PutUint64(footer[sector+56:], uint64(at+6))
		out = append(out, tables...)
	}
	return append(out, footer...)
}

func TestAnImageAsXenOrchestraExportsItIsRead(t *testing.T) {
	disk := patched(2<<20, 0, 1<<20, 2<<20-100)
	image := padded(byHost(t, disk))
	require.Equal(t, disk, asQEMUReads(t, image))
	opened, err := file(image)
	require.NoError(t, err)
	assert.Equal(t, disk, opened)

	image[128*512+20] ^= 0xff
	_, err = file(image)
	assert.Error(t, err, "each grain is still checked")
}
