package record

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAStreamFromBeforeTheVMWasTouchedIsNotSealed(t *testing.T) {
	transfer, order := Transfer{Version: "2"}, []string{"disk-0"}
	assert.False(t, transfer.SealOf("1", "disk-0", "old", order))
	assert.False(t, transfer.Sealed("disk-0"))
	assert.True(t, transfer.SealOf("2", "disk-0", "new", order))
	assert.False(t, transfer.SealOf("1", "disk-0", "old", order))
	assert.Equal(t, "new", transfer.Checksums[0].SHA256)
}
