package execution

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/testkit/memkube"
)

func TestAWorkerMakesAMissingStagingNamespaceOnce(t *testing.T) {
	cluster := memkube.New(t)
	w := &Worker{Kube: cluster.Kube}
	require.NoError(t, w.EnsureStaging(t.Context(), "copies"))
	made := cluster.UID("namespaces//copies")
	require.NotEmpty(t, made)
	require.NoError(t, w.EnsureStaging(t.Context(), "copies"))
	assert.Equal(t, made, cluster.UID("namespaces//copies"))

	cluster.Apply("namespaces//copies", `metadata: {deletionTimestamp: "2027-03-06T22:00:00Z"}`)
	assert.ErrorContains(t, w.EnsureStaging(t.Context(), "copies"), "is being deleted")
}
