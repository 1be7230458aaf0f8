package lab

import (
	"context"
	"os"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/vmferry/vmferry/deploy"
)

// adoptable lets a Helm release named vmferry take the objects over.
const adoptable = `
metadata:
  labels: {app.kubernetes.io/managed-by: Helm}
  annotations: {meta.helm.sh/release-name: vmferry, meta.helm.sh/release-namespace: ` + ControlNamespace + `}
`

// installAccount gives the lab's workers the chart's ServiceAccount, and nothing more.
func (l *Lab) installAccount(ctx context.Context) error {
	manifests, err := deploy.Access(ControlNamespace)
	if err != nil {
		return err
	}
	if err := os.WriteFile(l.Path("access.yaml"), []byte(strings.ReplaceAll(string(manifests), "\nmetadata:\n", adoptable)), 0o600); err != nil {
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
