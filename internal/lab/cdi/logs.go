package cdi

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/k8sclient"
)

// nodeName is where CDI's pods run. The API server asks that node for their logs.
const nodeName = "lab-cdi"

var nodes = k8sclient.Kind[corev1.Node]{APIVersion: "v1", Name: "Node", Resource: "nodes"}

// ensurePod gives a claim its importer or upload pod, with a log. The lab makes only those that have failed.
func (s *CDI) ensurePod(ctx context.Context, claim *corev1.PersistentVolumeClaim, name, container string, log ...string) (*corev1.Pod, error) {
	s.logs.Store(claim.Namespace+"/"+name, log)
	pods := control.Pods.In(s.Kube, claim.Namespace)
	if pod, err := pods.Get(ctx, name); pod != nil || err != nil {
		return pod, err
	}
	spec := control.PodSpec(container)
	spec.NodeName = nodeName
	return pods.Create(ctx, &corev1.Pod{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{"app": "containerized-data-importer"}, OwnerReferences: control.OwnedBy(k8sclient.Claims, claim),
	}})
}

// Kubelet serves the logs of CDI's pods to the API server.
func (s *CDI) Kubelet() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		found, ok := s.logs.Load(r.PathValue("namespace") + "/" + r.PathValue("pod"))
		if !ok {
			http.NotFound(w, r)
			return
		}
		lines := found.([]string)
		if tail, err := strconv.ParseUint(r.URL.Query().Get("tailLines"), 10, 16); err == nil {
			lines = lines[max(len(lines)-int(tail), 0):]
		}
		for _, line := range lines {
			_, _ = fmt.Fprintln(w, line) // the client has gone
		}
	})
	return routes
}

// RegisterNode tells the API server on which port of loopback Kubelet listens.
func (s *CDI) RegisterNode(ctx context.Context, port int) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(port)
	return control.IgnoreExists(nodes.In(s.Kube, "").Create(ctx, node))
}
