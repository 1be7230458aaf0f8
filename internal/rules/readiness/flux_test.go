package readiness_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/readiness"
)

func TestACutoverNeedsOneFreeFluxWorker(t *testing.T) {
	const timeout = "Helm install failed for release tenant-a/vm-instance-db: timeout waiting for: [VirtualMachine/tenant-a/vm-instance-db status: 'InProgress']"
	fourHeld := slices.Repeat([]readiness.Release{{Namespace: "tenant-b", Name: "vm-instance-off", Waits: true, Running: true}}, 4)
	for name, c := range map[string]struct {
		fifth readiness.Release
		busy  bool
	}{
		"is waited for":                       {readiness.Release{Waits: true, Running: true}, true},
		"rests after a timeout":               {readiness.Release{Waits: true, Failure: timeout}, true},
		"had its wait turned off in mid-wait": {readiness.Release{Running: true, Changed: true}, true},
		"has a slow hook":                     {readiness.Release{Running: true, RunningFor: time.Minute}, true},
		"is ready":                            {readiness.Release{Waits: true}, false},
		"fails at once":                       {readiness.Release{Waits: true, Failure: "Specified disk not exists in cluster"}, false},
		"is not waited for":                   {readiness.Release{Running: true}, false},
		"has had its wait turned off":         {readiness.Release{Failure: timeout}, false},
	} {
		c.fifth.Namespace, c.fifth.Name = "tenant-a", "fifth"
		shard := readiness.Shard{Name: "shard0", Workers: 5, Releases: append(slices.Clone(fourHeld), c.fifth)}
		refusal := shard.Check()
		require.Equal(t, c.busy, refusal != nil, "the fifth release %s", name)
		if c.busy {
			assert.Equal(t, api.CodeFluxBusy, refusal.Code)
			assert.Contains(t, refusal.Message, "kubectl -n tenant-a patch helmrelease fifth")
		}
		shard.Workers = 6
		assert.Nil(t, shard.Check(), "with six workers, when the fifth release %s", name)
	}
	assert.Contains(t, readiness.Shard{Name: "shard0"}.Check().Message, "does not run")
}
