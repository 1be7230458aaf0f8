package worker_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/worker"
)

func TestAStagingNamespaceThatWouldLeakIsRefused(t *testing.T) {
	require.NoError(t, worker.Options{}.Validate())
	require.NoError(t, worker.Options{ControlNamespace: "tenant-ops", StagingNamespace: "copies"}.Validate())
	for says, options := range map[string]worker.Options{
		"is the control namespace":              {StagingNamespace: "vmferry"},
		`"tenant-a" is named as a tenant's`:     {StagingNamespace: "tenant-a"},
		`"tenant-ops-staging" is named as a te`: {ControlNamespace: "tenant-ops"},
		"not a valid name":                      {StagingNamespace: "My Copies"},
	} {
		assert.ErrorContains(t, options.Validate(), says)
	}
}
