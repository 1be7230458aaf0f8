package transfer_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/workflows/transfer"
)

type driverWith struct {
	engine.Driver
	state any
}

func (d driverWith) State() any { return d.state }

func TestADriverCannotOverwriteTheWorkflowsState(t *testing.T) {
	disks := transfer.Transfer{Driver: driverWith{state: map[string]int{"turn": 1}}}
	_, err := disks.Save(map[string]int{"turn": 7})
	require.ErrorContains(t, err, `both keep a field "turn"`)
}
