package cozystack

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/vmferry/vmferry/internal/rules/hardware"
	"github.com/vmferry/vmferry/internal/rules/readiness"
	"github.com/vmferry/vmferry/k8sclient"
)

// clusterServing answers each path with its YAML, and any other with 404.
func clusterServing(t *testing.T, replies map[string]string) Cluster {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if replies[r.URL.Path] == "" {
			http.NotFound(w, r)
			return
		}
		body, err := yaml.YAMLToJSON([]byte(replies[r.URL.Path]))
		assert.NoError(t, err)
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	kube, err := k8sclient.New(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	t.Cleanup(kube.Close)
	return Cluster{Kube: kube}
}

func TestAllowancesAreThoseThatCoverAVM(t *testing.T) {
	found, err := clusterServing(t, map[string]string{"/api/v1/namespaces/tenant-a/resourcequotas": `items:
- {metadata: {name: all}, spec: {hard: {requests.cpu: "0.8", memory: 2Gi}}, status: {used: {requests.cpu: 450m, memory: 1Gi}}}
- {metadata: {name: jobs}, spec: {hard: {pods: "1"}, scopes: [Terminating]}}
- {metadata: {name: lasting}, spec: {hard: {pods: "2"}, scopes: [NotTerminating]}}
- {metadata: {name: plain}, spec: {hard: {pods: "3"}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: DoesNotExist}]}}}
- {metadata: {name: urgent}, spec: {hard: {pods: "4"}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}}}
`}).Allowances(t.Context(), "tenant-a")
	require.NoError(t, err)
	assert.Equal(t, []readiness.Allowance{
		{Quota: "all", Resource: "memory", Left: 1 << 30}, {Quota: "all", Resource: "requests.cpu", Left: 350},
		{Quota: "lasting", Resource: "pods", Left: 2}, {Quota: "plain", Resource: "pods", Left: 3},
	}, found)
}

func TestATenantSharesTheQuotaOfTheNearestThatDeclaresOne(t *testing.T) {
	cluster := clusterServing(t, map[string]string{
		"/api/v1/namespaces/tenant-a/resourcequotas":     `items: [{metadata: {name: tenant-quota}}, {metadata: {name: tenant-quota-allocated}}]`,
		"/api/v1/namespaces/tenant-a-b/resourcequotas":   `items: [{metadata: {name: tenant-quota-allocated}}]`,
		"/api/v1/namespaces/tenant-a-b-c/resourcequotas": `items: []`,
		"/api/v1/namespaces/tenant-z/resourcequotas":     `items: []`,
	})
	for namespace, want := range map[string]string{"tenant-a": "tenant-a", "tenant-a-b-c": "tenant-a", "tenant-z": "tenant-root", "other": "other"} {
		pool, err := cluster.Pool(t.Context(), namespace)
		require.NoError(t, err)
		assert.Equal(t, want, pool, namespace)
	}
}

func TestALauncherFollowsTheClustersSettings(t *testing.T) {
	const catalog = "/apis/instancetype.kubevirt.io/v1beta1/"
	hw := hardware.Spec{InstanceType: "cx1", Profile: "windows.11", Sockets: 2, Cores: 3, MemoryMiB: 4096}
	launcher, err := clusterServing(t, map[string]string{
		"/apis/kubevirt.io/v1/kubevirts":                        `items: [{spec: {configuration: {additionalGuestMemoryOverheadRatio: "1.5", developerConfiguration: {cpuAllocationRatio: 4}}}}]`,
		"/api/v1/namespaces/tenant-a":                           `metadata: {labels: {alpha.kubevirt.io/auto-memory-limits-ratio: "1.2"}}`,
		"/apis/storage.k8s.io/v1/storageclasses":                `items: [{metadata: {name: local, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}]`,
		catalog + "virtualmachineclusterinstancetypes/cx1":      `spec: {cpu: {dedicatedCPUPlacement: true, isolateEmulatorThread: true}, memory: {hugepages: {pageSize: 2Mi}}}`,
		catalog + "virtualmachineclusterpreferences/windows.11": `spec: {devices: {preferredTPM: {persistent: true}}}`,
	}).Launcher(t.Context(), "tenant-a", hw)
	require.NoError(t, err)
	assert.Equal(t, readiness.Launcher{
		CPUs: 6, MemoryMiB: 4096, TPM: true, StateClass: "local", DedicatedCPUs: true, IsolatedEmulator: true, HugePages: "2Mi",
		Sizing: readiness.Sizing{CPURatio: 4, OverheadRatio: 1.5, MemoryLimitRatio: 1.2, ConsoleLog: true},
	}, launcher)

	launcher, err = clusterServing(t, map[string]string{
		"/apis/kubevirt.io/v1/kubevirts": `items: [{spec: {configuration: {virtualMachineOptions: {disableSerialConsoleLog: {}}}}}]`,
		"/api/v1/namespaces/tenant-a":    `metadata: {labels: {alpha.kubevirt.io/auto-memory-limits-ratio: "0.5"}}`,
	}).Launcher(t.Context(), "tenant-a", hardware.Spec{Sockets: 1, Cores: 1, MemoryMiB: 512})
	require.NoError(t, err)
	assert.Equal(t, readiness.Launcher{CPUs: 1, MemoryMiB: 512}, launcher)
}
