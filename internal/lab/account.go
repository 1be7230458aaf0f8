package lab

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/vmferry/vmferry/deploy"
)

// StagingNamespace is where the lab's imports make their copies.
const StagingNamespace = ControlNamespace + "-staging"

// adoptable marks the objects so that a Helm release named vmferry can take them over.
func adoptable(manifests []byte) ([]byte, error) {
	var marked [][]byte
	for manifest := range bytes.SplitSeq(manifests, []byte("\n---\n")) {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal(manifest, &object); err != nil {
			return nil, fmt.Errorf("read the chart's access rules: %w", err)
		}
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{"app.kubernetes.io/managed-by": "Helm"}))
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{"meta.helm.sh/release-name": "vmferry", "meta.helm.sh/release-namespace": ControlNamespace}))
		manifest, err := yaml.Marshal(object.Object)
		if err != nil {
			return nil, err
		}
		marked = append(marked, manifest)
	}
	return bytes.Join(marked, []byte("---\n")), nil
}

// installAccount makes the staging namespace, and gives the lab's workers the chart's ServiceAccount and nothing more.
func (l *Lab) installAccount(ctx context.Context) error {
	manifests, err := deploy.Access(ControlNamespace, StagingNamespace)
	if err != nil {
		return err
	}
	if manifests, err = adoptable(manifests); err != nil {
		return err
	}
	if err := os.WriteFile(l.Path("access.yaml"), manifests, 0o600); err != nil {
		return err
	}
	if _, err := l.Kubectl(ctx, "apply", "--server-side", "--field-manager=helm", "--validate=false", "-f", l.Path("access.yaml")); err != nil {
		return err
	}
	l.WorkerConfig = rest.AnonymousClientConfig(l.Config)
	if l.WorkerConfig.BearerToken, err = l.Cluster.Kube.Token(ctx, ControlNamespace, deploy.Account, 365*24*time.Hour); err != nil {
		return err
	}
	return WriteKubeconfig(l.WorkerKubeconfig(), l.WorkerConfig)
}

// WorkerKubeconfig is the path of WorkerConfig as a file.
func (l *Lab) WorkerKubeconfig() string { return l.Path("worker.kubeconfig") }
