package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/vmferry/vmferry/internal/adapter/cdi"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/estate"
)

func TestTheChartsRoleIsAllThatAnUploadNeedsOfItsUser(t *testing.T) {
	s := newUpload(t, estate.Disk{SizeMiB: 1})
	role := s.command(t, "", "helm", "template", chartPath(t), "-n", lab.ControlNamespace, "-s", "templates/uploader.yaml")
	require.Zero(t, role.exit, role)
	applied := s.command(t, role.stdout, "kubectl", "apply", "--validate=false", "-f", "-", "--cache-dir", s.Path("kubectl"))
	require.Zero(t, applied.exit, applied)
	must(s.Kubectl(t.Context(), "create", "serviceaccount", "uploader", "-n", s.tenant))(t)
	user, kubeconfig := rest.AnonymousClientConfig(s.Config), filepath.Join(t.TempDir(), "kubeconfig")
	user.BearerToken = must(s.kube.Token(t.Context(), s.tenant, "uploader", 3*patience))(t)
	require.NoError(t, lab.WriteKubeconfig(kubeconfig, user))
	// The Role is for the staging namespace alone, so the user is told where CDI is.
	ca := filepath.Join(t.TempDir(), "cdi.crt")
	bundle := must(trustBundles.In(s.kube, cdi.DefaultNamespace).Get(t.Context(), "cdi-uploadproxy-signer-bundle"))(t)
	require.NoError(t, os.WriteFile(ca, []byte(bundle.Data["ca-bundle.crt"]), 0o600))
	upload := s.upload(s.vm.Paths[0], "--kubeconfig", kubeconfig, "--upload-proxy-url", s.UploadProxyURL, "--upload-proxy-ca-file", ca)
	refused := s.vmferry(upload...)
	assert.Equal(t, 1, refused.exit, refused)
	assert.Contains(t, refused.stderr, "have the Role vmferry-uploader bound to you")

	must(s.Kubectl(t.Context(), "create", "rolebinding", s.tenant, "-n", lab.StagingNamespace, "--role", "vmferry-uploader", "--serviceaccount", s.tenant+":uploader"))(t)
	s.ok(upload...)
	s.assertTarget()
}

func chartPath(t *testing.T) string {
	findHelm(t)
	return must(filepath.Abs(chart))(t)
}
