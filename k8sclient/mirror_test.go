package k8sclient_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/vmferry/vmferry/k8sclient"
)

func TestAMirrorIsCurrentOnlyWhileItsWatchIsOpen(t *testing.T) {
	var down atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch query := r.URL.Query(); {
		case down.Load(), query.Has("sendInitialEvents"):
			http.Error(w, "not served", http.StatusBadRequest)
		case query.Has("watch"):
			_ = http.NewResponseController(w).Flush() // the client has gone
			<-r.Context().Done()
		default:
			_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"PersistentVolumeClaimList","metadata":{"resourceVersion":"1"},"items":[{"metadata":{"name":"a"}}]}`) // the same
		}
	}))
	t.Cleanup(server.Close)
	kube, err := k8sclient.New(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	t.Cleanup(kube.Close)

	mirror := k8sclient.NewMirror(t.Context(), k8sclient.Claims.In(kube, ""), "", func(claim *corev1.PersistentVolumeClaim) string { return claim.Name })
	require.Eventually(t, mirror.Current, time.Minute, 10*time.Millisecond)

	down.Store(true)
	server.CloseClientConnections()
	require.Eventually(t, func() bool { return !mirror.Current() }, time.Minute, 10*time.Millisecond)
	assert.Equal(t, []string{"a"}, mirror.List(), "what was read stays")

	down.Store(false)
	require.Eventually(t, mirror.Current, time.Minute, 10*time.Millisecond)
}
