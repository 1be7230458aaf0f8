package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/lab/process"
	"github.com/vmferry/vmferry/k8sclient"
)

func TestDoctorPrintsTheFixForDisksThatBackupsWouldMiss(t *testing.T) {
	const label = "app.kubernetes.io/instance"
	s := newSubject(t, estate.VM{Disks: twoDisks})
	disks := s.ok(s.auto()...).Target.Disks
	claims := k8sclient.Claims.In(s.kube, s.tenant)
	for _, disk := range disks {
		// So the first release left them.
		must(claims.Merge(t.Context(), "vm-disk-"+disk, `{"metadata":{"labels":{"`+label+`":null}}}`))(t)
	}
	s.apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: vm-disk-theirs}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`)

	finding := regexp.MustCompile(`WARNING +backups +VMDisk backups in ` + s.tenant + ` would be empty for 2 imported disks.* run: (.*)`)
	printed := s.vmferry("doctor", "--kubeconfig", s.WorkerKubeconfig()).stdout
	fix := finding.FindStringSubmatch(printed)
	require.NotNil(t, fix, printed)
	shell := exec.CommandContext(t.Context(), "sh", "-ec", fix[1])
	shell.Env = append(s.Env(), "HOME="+t.TempDir(), "PATH="+filepath.Dir(must(process.Server("kubectl"))(t))+":"+os.Getenv("PATH"))
	out, err := shell.CombinedOutput()
	require.NoError(t, err, string(out))

	for _, disk := range disks {
		assert.Len(t, must(claims.List(t.Context(), label+"=vm-disk-"+disk))(t), 1, "what the backup of %s selects", disk)
	}
	assert.Empty(t, must(claims.Get(t.Context(), "vm-disk-theirs"))(t).Labels)
	findings, _ := s.doctor(t)
	assert.Contains(t, findings, " backups: ")
	assert.NotContains(t, findings, "backups in "+s.tenant+" ")
}
