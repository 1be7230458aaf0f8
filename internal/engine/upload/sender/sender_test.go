package sender

import (
	"bytes"
	"io"
	"io/fs"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/disk/pump"
	"github.com/vmferry/vmferry/internal/lab/vcenter"
)

func TestAFileThatCannotBeReadJustNowIsNotDamaged(t *testing.T) {
	var image bytes.Buffer
	require.NoError(t, vcenter.WriteVMDK(&image, bytes.NewReader(bytes.Repeat([]byte("a"), 512)), 512, nil))
	for end, damaged := range map[error]bool{io.EOF: true, &fs.PathError{Op: "read", Path: "disk.vmdk", Err: syscall.EIO}: false} {
		disk, err := pump.FromStream(io.MultiReader(bytes.NewReader(image.Bytes()[:image.Len()-1024]), iotest.ErrReader(end)), 512)
		require.NoError(t, err)
		err = pump.Send(t.Context(), io.Discard, disk, func() {}, pump.Options{})
		require.Error(t, err)
		assert.Equal(t, damaged, Damaged(err))
		assert.Equal(t, damaged, final(err))
	}
}
