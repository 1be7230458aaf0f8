package forklift

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/testkit/memkube"
	"github.com/vmferry/vmferry/k8sclient"
)

func TestGCWaitsForForkliftOnlyForAWhile(t *testing.T) {
	const owner = k8sclient.Owner("0123456789")
	cluster := memkube.New(t)
	cluster.Apply("plans/vmferry/ours", `{metadata: {labels: {vmferry.io/import: %q}}, spec: {targetNamespace: staging, provider: {source: {name: lab}}}}`, owner)
	found := Engine{}.Leftovers(cluster.Kube, "vmferry").(leftovers)
	pending, err := found.Abandon(t.Context(), owner)
	require.NoError(t, err)
	assert.Contains(t, pending, "Forklift to archive")

	found.asked.Store(owner, time.Now().Add(-2*forkliftGrace))
	pending, err = found.Abandon(t.Context(), owner)
	require.NoError(t, err)
	assert.Empty(t, pending)
	assert.Empty(t, cluster.Keys("plans/"))
}
