package cozystack_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/testkit/memkube"
	"github.com/vmferry/vmferry/k8sclient"
)

func TestALaggingCacheHidesNoOtherImportsTarget(t *testing.T) {
	cluster := memkube.New(t)
	cluster.Apply("persistentvolumeclaims/tenant-b/vm-disk-db-0", `metadata: {labels: {vmferry.io/copy-of: vm-1, vmferry.io/import: later}}`)
	cluster.Apply("virtualmachines/tenant-b/db", `spec: {runStrategy: Always, template: {spec: {volumes: [{name: a, persistentVolumeClaim: {claimName: vm-disk-db-0}}]}}}`)
	lagging := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/persistentvolumeclaims") && r.URL.Query().Has("resourceVersion") {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"items":[]}`) // the client has gone
			return
		}
		cluster.ServeHTTP(w, r)
	}))
	t.Cleanup(lagging.Close)
	kube, err := k8sclient.New(&rest.Config{Host: lagging.URL})
	require.NoError(t, err)
	t.Cleanup(kube.Close)

	target := cozystack.Target{Kube: kube, Owner: "restored", CopyOf: "vm-1", Target: api.Target{Namespace: "tenant-a", Name: "db"}}
	use, err := target.Use(t.Context(), nil)
	require.NoError(t, err)
	require.Len(t, use.Users, 1)
	assert.Equal(t, "VirtualMachine tenant-b/db", use.Users[0].String())
	assert.True(t, use.Users[0].Runs && use.Users[0].OnCopy())
}
