package e2e

// These tests call adapters directly, against the lab's API server, for what an import seldom meets.

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/adapter/source"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/k8sclient"
)

func TestOnlyOurOwnObjectsAreReusedOrDeleted(t *testing.T) {
	s := newSubject(t, estate.VM{})
	ctx, all := t.Context(), control.ConfigMaps.In(s.kube, s.tenant)
	changed, stop := s.kube.Subscribe(all.Watch(k8sclient.OwnerLabel, s.tenant, "it"))
	defer stop()
	first := must(all.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: k8sclient.Owner("us").Meta("it")}))(t)
	select {
	case <-changed:
	case <-time.After(patience):
		t.Fatal("the watch did not wake")
	}
	assert.Equal(t, first, must(all.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: k8sclient.Owner("us").Meta("it"), Data: map[string]string{"a": "b"}}))(t))
	_, err := all.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: k8sclient.Owner("them").Meta("it")})
	require.ErrorAs(t, err, new(*k8sclient.NotOursError))
	assert.Empty(t, must(all.DeleteAll(ctx, k8sclient.Owner("them").Selector()))(t))
	_, err = all.DeleteAll(ctx, "")
	require.Error(t, err)

	require.NoError(t, errors.Join(all.Delete(ctx, first, metav1.DeletePropagationBackground), all.Delete(ctx, first, metav1.DeletePropagationBackground)))
	must(all.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "it"}}))(t)
	require.Error(t, all.Delete(ctx, first, metav1.DeletePropagationBackground), "a later object of the same name is not deleted")
	assert.NotNil(t, must(all.Get(ctx, "it"))(t))
}

func TestRecordsChangeByCompareAndSwapAndRefuseANewerFormat(t *testing.T) {
	s := newSubject(t, estate.VM{})
	store, name := record.Store{Kube: s.kube, Namespace: s.tenant}, record.Name("uuid", "vm-0")
	var writers sync.WaitGroup
	for i := range 4 {
		writers.Go(func() {
			_, err := store.Swap(t.Context(), name, func(rec *record.Record) (*record.Record, error) {
				if rec == nil {
					rec = &record.Record{ID: "an id/with anything", Stage: record.Copying, Key: "key", VCenterUUID: "uuid", VM: machine.VM{Entry: machine.Entry{ID: "vm-0"}}}
				}
				rec.Log(fmt.Sprint(i), api.Decision{})
				return rec, nil
			})
			assert.NoError(t, err)
		})
	}
	writers.Wait()
	assert.Len(t, must(store.WithID(t.Context(), "an id/with anything"))(t)[0].Timeline, 4)

	for content, says := range map[string]string{`{\"formatVersion\":3,\"vm\":7}`: "Upgrade it", `{\"formatVersion\":1,`: "not a valid record"} {
		must(control.ConfigMaps.In(s.kube, s.tenant).Merge(t.Context(), name, `{"data":{"record.json":"`+content+`"}}`))(t)
		_, err := store.Swap(t.Context(), name, func(rec *record.Record) (*record.Record, error) { return rec, nil })
		require.ErrorContains(t, err, says)
	}
}

func TestASourceNeverOverwritesAnotherSecret(t *testing.T) {
	s := newSubject(t, estate.VM{})
	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: source-theirs}, stringData: {password: theirs}}`)
	store := source.Store{Kube: s.kube, Namespace: s.tenant}
	require.ErrorContains(t, store.Put(t.Context(), source.Source{Name: "theirs"}), "not a vmferry source")
	require.NoError(t, store.Delete(t.Context(), "theirs"))
	s.assertOnly("Secret/source-theirs")

	store.Namespace = s.tenant + "-control"
	require.NoError(t, store.Put(t.Context(), source.Source{Name: "first"}), "the control namespace is made on demand")
}

// Cozystack applies a start late, so a rollback that follows it at once must not trust that nothing runs yet.
func TestWithASlowCozystack(t *testing.T) {
	w := ownWorld(t, lab.Options{Estate: estate.Estate{Delay: estate.Duration(time.Second)}})
	started := func(t *testing.T) *subject {
		t.Parallel()
		s := w.subject(t, estate.VM{})
		s.ok(s.auto("--detach")...)
		return s
	}
	when := func(s *subject, event string) {
		for began := time.Now(); s.record().count(event) == 0; time.Sleep(20 * time.Millisecond) {
			require.Less(s.t, time.Since(began), patience)
		}
	}
	t.Run("a start that is on its way is waited out", func(t *testing.T) {
		t.Parallel()
		s := w.subject(t, estate.VM{})
		target := cozystack.Target{Kube: w.kube, Target: s.ok(s.auto("--no-start")...).Target, Owner: k8sclient.Owner(s.record().Key)}
		require.NoError(t, target.Start(t.Context()))
		eventually(t, func() error {
			if release := must(w.Kubectl(t.Context(), "get", "hr", "-n", s.tenant, "-o", "jsonpath={..runStrategy}"))(t); release != "Always" {
				return errors.New("the release says " + release)
			}
			return nil
		})
		s.ok("rollback", s.id, "--yes")
		require.NoError(t, target.Start(t.Context()), "a start from an attempt that timed out does nothing")
		for range 20 {
			require.False(t, s.targetRuns())
			time.Sleep(200 * time.Millisecond)
		}
		s.assertRolledBack()
	})
	t.Run("recover finishes an import terminated after its commit", func(t *testing.T) {
		s := started(t)
		when(s, "committed")
		require.NoError(t, s.temporal.TerminateWorkflow(t.Context(), s.id, "", "test"))
		assert.Equal(t, api.PhaseSucceeded, s.ok("recover", s.id).Phase)
		s.assertImported()
		s.saveHistory("recover-finish")
	})
	t.Run("recover undoes an import terminated in mid-handoff", func(t *testing.T) {
		s := started(t)
		when(s, "disks copied")
		require.NoError(t, s.temporal.TerminateWorkflow(t.Context(), s.id, "", "test"))
		s.ok("recover", s.id)
		s.assertRestored()
	})
	t.Run("a source that ran for a moment before the commit stays the only copy", func(t *testing.T) {
		s := started(t)
		when(s, "disks copied")
		s.admin(powerOn)
		s.admin(powerOff)
		assert.Contains(t, s.await(api.PhaseFailed).Error.Message, "on and off again")
		s.assertRestored()
	})
	t.Run("a source powered on before the commit stays the only copy", func(t *testing.T) {
		s := started(t)
		when(s, "disks copied")
		s.admin(powerOn)
		assert.Equal(t, api.CodeSourceChanged, s.await(api.PhaseFailed).Error.Code)
		s.assertRestored()
	})
}
