package formats_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/vmferry/vmferry/k8sclient"
)

const (
	namespace = "vmferry"
	objects   = "/api/v1/namespaces/" + namespace + "/{resource}"
)

func connect(t *testing.T, handler http.Handler) *k8sclient.Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	kube, err := k8sclient.New(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	t.Cleanup(kube.Close)
	return kube
}

func reply(t *testing.T, w http.ResponseWriter, body any) {
	t.Helper()
	w.Header().Set("Content-Type", "application/json")
	assert.NoError(t, json.NewEncoder(w).Encode(body))
}

// stored is a ConfigMap or a Secret.
type stored struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name   string            `json:"name"`
		Labels map[string]string `json:"labels"`
	} `json:"metadata"`
	Data map[string]string `json:"data"`
}

// clusterWith serves one fixture, so that the stores must find it by its name and labels as well as read it.
func clusterWith(t *testing.T, fixture string) (*k8sclient.Client, stored) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", fixture))
	require.NoError(t, err)
	var object stored
	require.NoError(t, yaml.Unmarshal(content, &object))
	resource := strings.ToLower(object.Kind) + "s"
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+objects+"/"+object.Metadata.Name, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, resource, r.PathValue("resource"))
		reply(t, w, object)
	})
	mux.HandleFunc("GET "+objects, func(w http.ResponseWriter, r *http.Request) {
		items := []stored{}
		selector, err := labels.Parse(r.URL.Query().Get("labelSelector"))
		if assert.NoError(t, err) && r.PathValue("resource") == resource && selector.Matches(labels.Set(object.Metadata.Labels)) {
			items = append(items, object)
		}
		reply(t, w, map[string]any{"apiVersion": "v1", "kind": object.Kind + "List", "items": items})
	})
	return connect(t, mux), object
}

// clusterInto is an empty cluster that saves what is created in it to a file.
func clusterInto(t *testing.T, path string) *k8sclient.Client {
	t.Helper()
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+objects+"/{name}", http.NotFound)
	mux.HandleFunc("POST "+objects, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		content, err := yaml.JSONToYAML(body)
		assert.NoError(t, err)
		assert.NoError(t, os.WriteFile(path, content, 0o644))
		reply(t, w, json.RawMessage(body))
	})
	return connect(t, mux)
}
