package bothcopies_test

import (
	"crypto/x509/pkix"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/source"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/lab/pki"
	"github.com/vmferry/vmferry/internal/lab/vcenter"
	"github.com/vmferry/vmferry/internal/ops/bothcopies"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/testkit/memkube"
)

func TestOnlyAVMThatRunsOnBothSidesIsFound(t *testing.T) {
	ca, err := pki.NewCA()
	require.NoError(t, err)
	certificate, err := ca.Issue(pkix.Name{})
	require.NoError(t, err)
	simulator, err := vcenter.Start(t.Context(), vcenter.Options{Password: "secret", TLS: certificate.ServerConfig()})
	require.NoError(t, err)
	t.Cleanup(simulator.Close)
	cluster := memkube.New(t)
	worker := &execution.Worker{Kube: cluster.Kube, Namespace: "vmferry", VCenters: &vsphere.Pool{}}
	for name, password := range map[string]string{"lab": "secret", "broken": "mistyped"} {
		require.NoError(t, worker.Sources().Put(t.Context(), source.Source{Name: name, URL: simulator.URL, User: vcenter.User, Password: password, CA: string(ca.CertPEM)}))
	}
	uuid := simulator.Client.ServiceContent.About.InstanceUuid

	var candidates []bothcopies.Candidate
	for i, vm := range []struct {
		name, strategy string
		sourceOn       bool
		active         api.Side
	}{
		{"moved", "Always", false, api.SideTarget},
		{"started-again", "Always", true, api.SideTarget},
		{"rolled-back", "Halted", true, api.SideSource},
		{"rolled-back-and-started", "Always", true, api.SideSource},
	} {
		made, err := simulator.Add(t.Context(), estate.VM{Name: vm.name, PoweredOn: &vm.sourceOn, Disks: []estate.Disk{{SizeMiB: 1}}})
		require.NoError(t, err)
		rec := &record.Record{
			ID: vm.name, Key: fmt.Sprint("key", i), Input: api.ImportInput{Source: "lab"}, VCenterUUID: uuid, VM: machine.VM{Entry: machine.Entry{ID: made.ID}},
			Stage: record.Committed, Active: vm.active, Target: api.Target{Namespace: "tenant-a", Name: vm.name},
		}
		_, err = worker.Records().Take(t.Context(), rec, nil)
		require.NoError(t, err)
		// The tenant has put the disk into a VMInstance of another name.
		cluster.Apply("persistentvolumeclaims/tenant-a/vm-disk-"+vm.name, `{"metadata":{"labels":{"vmferry.io/import":%q}}}`, rec.Key)
		cluster.ApplyApp("vminstances/tenant-a/"+vm.name+"-prod", `{"spec":{"runStrategy":%q,"disks":[{"name":%q}]}}`, vm.strategy, vm.name)
		candidates = append(candidates, bothcopies.CandidateOf(rec))
	}
	for i := range 5000 {
		candidates = append(candidates, bothcopies.Candidate{Record: "none", Source: "lab", VCenterUUID: uuid, VM: fmt.Sprint("vm-", 100_000+i)})
	}
	candidates = append(candidates, bothcopies.Candidate{}, bothcopies.Candidate{Source: "removed"}, bothcopies.Candidate{Source: "broken"})

	pairs, err := bothcopies.Find(t.Context(), worker, candidates)
	require.ErrorContains(t, err, "source broken: ")
	assert.NotContains(t, err.Error(), "removed")
	found := map[string][]string{}
	for _, pair := range pairs {
		found[pair.Record.ID] = pair.Targets
	}
	assert.Equal(t, map[string][]string{
		"started-again": {"VMInstance tenant-a/started-again-prod"}, "rolled-back-and-started": {"VMInstance tenant-a/rolled-back-and-started-prod"},
	}, found)
	assert.Less(t, simulator.Calls("vmferry"), 20, "the calls to vCenter do not grow with the records")
}
