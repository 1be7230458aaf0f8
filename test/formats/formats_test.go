// Package formats_test opens what released versions have stored. If a test here fails, users'
// data would be lost or misread: change the reader, and never a file in testdata.
package formats_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/vmferry/vmferry/internal/adapter/source"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
)

var recordTo = flag.String("record", "", "write a new set of fixtures to this folder of testdata")

func TestARecordOfFormat1Opens(t *testing.T) {
	kube, object := clusterWith(t, "v1/record.yaml")
	store, want := record.Store{Kube: kube, Namespace: namespace}, recordV1()
	got, err := store.Get(t.Context(), record.Name(vcenterUUID, "vm-42"))
	require.NoError(t, err)
	assert.Equal(t, want, got)
	assertNothingDropped(t, strings.Replace(object.Data["record.json"], `"formatVersion": 1`, `"formatVersion": 2`, 1), got)

	found := func(records []*record.Record, err error) {
		t.Helper()
		require.NoError(t, err)
		assert.Equal(t, []*record.Record{want}, records)
	}
	found(store.WithID(t.Context(), "import-prod-vm-42"))
	found(store.OfSource(t.Context(), "prod"))
	found(store.Retired(t.Context(), vcenterUUID))
	all, _, err := store.All(t.Context())
	found(all, err)

	// Downtime is worked out from the words of the timeline, and objects are found by the key.
	assert.Equal(t, []record.Outage{{From: at(10), To: at(16)}, {From: at(30), To: at(33), Rollback: true}}, got.Latest().Outages)
	assert.Equal(t, at(34), got.Latest().EndedAt)
	assert.Equal(t, key, got.Holder.Key())
}

func TestARecordOfFormat2Opens(t *testing.T) {
	kube, object := clusterWith(t, "v2/record.yaml")
	got, err := record.Store{Kube: kube, Namespace: namespace}.Get(t.Context(), record.Name(vcenterUUID, "vm-42"))
	require.NoError(t, err)
	assert.Equal(t, recordV2(), got)
	assertNothingDropped(t, object.Data["record.json"], got)
}

func TestAQuotaLedgerOfFormat1Opens(t *testing.T) {
	kube, object := clusterWith(t, "v2/quota.yaml")
	got, err := record.Store{Kube: kube, Namespace: namespace}.QuotaLedger(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []record.QuotaHold{quotaHoldV1()}, got.Holds)
	assertNothingDropped(t, object.Data["quota.json"], got)
}

func TestAnAppRecordOfFormat1Opens(t *testing.T) {
	kube, object := clusterWith(t, "v1/app.yaml")
	store, want := record.Store{Kube: kube, Namespace: namespace}, appV1()
	got, err := store.App(t.Context(), appRecord)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	assertNothingDropped(t, object.Data["app.json"], got)
	assert.Equal(t, "crm-db", got.SourceDestroyed())

	runs, err := store.AppRuns(t.Context(), "wave-01", "crm")
	require.NoError(t, err)
	assert.Equal(t, []record.AppRun{{Record: appRecord, App: want}}, runs)
}

func TestALedgerOfFormat1Opens(t *testing.T) {
	kube, object := clusterWith(t, "v1/ledger.yaml")
	store, want := record.Store{Kube: kube, Namespace: namespace}, ledgerV1()
	got, err := store.Ledger(t.Context(), vcenterUUID)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	assertNothingDropped(t, object.Data["slots.json"], got)

	slots, _, err := store.AllSlots(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []record.Slots{{SlotRequest: want.Requests[0], VCenterUUID: vcenterUUID}, {SlotRequest: want.Requests[1], VCenterUUID: vcenterUUID}}, slots)
}

func TestSourcesOfFormat1Open(t *testing.T) {
	for file, want := range sourcesV1() {
		t.Run(file, func(t *testing.T) {
			kube, _ := clusterWith(t, "v1/"+file)
			store := source.Store{Kube: kube, Namespace: namespace}
			got, err := store.Get(t.Context(), want.Name)
			require.NoError(t, err)
			assert.Equal(t, want, got)
			require.NoError(t, got.Validate())

			all, err := store.List(t.Context())
			require.NoError(t, err)
			assert.Equal(t, []source.Source{want}, all)
		})
	}
}

func TestAWaveFileOfFormat1Opens(t *testing.T) {
	content, err := os.ReadFile("testdata/v1/wave.yaml")
	require.NoError(t, err)
	file, problems := wavefile.Read(content)
	require.Empty(t, problems)
	assert.Equal(t, waveV1(), file.Wave)
	assert.Equal(t, membersV1(), wavefile.Members(file.Wave), "defaults must apply as they did")

	// No writer gives this key, but editors do.
	_, problems = wavefile.Read(append([]byte("$schema: wave.schema.json\n"), content...))
	assert.Empty(t, problems)

	var schema, document any
	require.NoError(t, json.Unmarshal(wavefile.Schema, &schema))
	require.NoError(t, yaml.Unmarshal(content, &document))
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("wave.json", schema))
	require.NoError(t, compiler.MustCompile("wave.json").Validate(document))
}

// assertNothingDropped fails if writing back what was read would lose a value. It may gain some.
func assertNothingDropped(t *testing.T, written string, read any) {
	t.Helper()
	again, err := json.Marshal(read)
	require.NoError(t, err)
	var before, after any
	require.NoError(t, json.Unmarshal([]byte(written), &before))
	require.NoError(t, json.Unmarshal(again, &after))
	assert.Subset(t, leaves("", after), leaves("", before))
}

func leaves(path string, value any) (found []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			found = append(found, leaves(path+"."+key, inner)...)
		}
	case []any:
		for i, inner := range value {
			found = append(found, leaves(fmt.Sprintf("%s[%d]", path, i), inner)...)
		}
	default:
		found = []string{fmt.Sprintf("%s=%v", path, value)}
	}
	return found
}

// TestRecord makes a set of fixtures with vmferry's own writers.
func TestRecord(t *testing.T) {
	if *recordTo == "" {
		t.Skip("needs -record")
	}
	dir := filepath.Join("testdata", *recordTo)
	require.NoError(t, os.Mkdir(dir, 0o755), "a set is never recorded again")
	records := func(file string) record.Store {
		return record.Store{Kube: clusterInto(t, filepath.Join(dir, file)), Namespace: namespace}
	}
	_, err := records("record.yaml").Swap(t.Context(), recordV1().Name(), func(*record.Record) (*record.Record, error) { return recordV2(), nil })
	require.NoError(t, err)
	require.NoError(t, records("quota.yaml").SwapQuotaLedger(t.Context(), func(ledger *record.QuotaLedger) error {
		ledger.Put(quotaHoldV1())
		return nil
	}))
	_, err = records("app.yaml").SwapApp(t.Context(), appRecord, func(app *record.App) error {
		*app = *appV1()
		return nil
	})
	require.NoError(t, err)
	_, err = records("ledger.yaml").SwapLedger(t.Context(), vcenterUUID, func(ledger *record.Ledger) { *ledger = *ledgerV1() })
	require.NoError(t, err)
	for file, s := range sourcesV1() {
		require.NoError(t, source.Store(records(file)).Put(t.Context(), s))
	}
	wave, err := wavefile.Write(waveV1())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "wave.yaml"), wave, 0o644))
}
