package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/k8sclient"
)

var (
	gcImports = flag.Int("gc.imports", 4, "how many imports TestAftercare terminates")
	gcSeed    = flag.Uint64("gc.seed", 2, "the seed that chooses their steps")
)

// lastSteps are the steps at which an import is terminated. Each step goes on as its workflow dies.
var lastSteps = map[string][]string{
	"cold":   {"EnsureProviders", "CreatePlan", "WaitForPlan", "ClaimSlots", "RequestShutdown", "StartCopy", "WaitForCopy", "HandOffDisks", "CreateInstance", "Commit", "StartTarget", "VerifyTarget", "DeleteTransfer"},
	"warm":   {"StartPrecopy", "WaitForCopy", "RequestShutdown", "StartCopy", "HandOffDisks"},
	"direct": {"PrepareDisks", "CopyDisks", "HandOffDisks", "CreateInstance", "StartTarget"},
}

var providers = kind(plans.APIVersion, "Provider")

type collected struct {
	Items          []struct{ Kind, Namespace, Name, Import, Action, Reason string }
	Recover, Notes []string
}

func (c collected) with(action string) (found []string) {
	for _, item := range c.Items {
		if item.Action == action {
			found = append(found, item.Kind+"/"+item.Namespace+"/"+item.Name)
		}
	}
	return found
}

func (w *world) gc(t *testing.T, flags ...string) (c collected) {
	t.Helper()
	o := w.command(t, "", vmferry, append([]string{"gc", "-o", "json"}, flags...)...)
	require.Zero(t, o.exit, o)
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &c), o)
	return c
}

// everything names each object that an import could make or harm, as Kind/namespace/name.
func (w *world) everything(t *testing.T) (all []string) {
	t.Helper()
	for _, k := range slices.Concat(controlKinds, tenantKinds, []anyKind{providers, kind("v1", "PersistentVolume")}) {
		for _, object := range must(k.In(w.kube, "").List(t.Context(), ""))(t) {
			all = append(all, k.Name+"/"+object.Namespace+"/"+object.Name)
		}
	}
	return all
}

// retainedVolume makes a volume outlive a claim of this name.
func (s *subject) retainedVolume(claimName string) (volume string) {
	s.t.Helper()
	s.apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: ` + claimName + `},
  spec: {storageClassName: kept, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`)
	claims := k8sclient.Claims.In(s.kube, s.tenant)
	eventually(s.t, func() error {
		if volume == "" {
			claim := must(claims.Get(s.t.Context(), claimName))(s.t)
			if claim.Status.Phase != corev1.ClaimBound {
				return fmt.Errorf("claim %s is %s", claimName, claim.Status.Phase)
			}
			volume = claim.Spec.VolumeName
			require.NoError(s.t, claims.Delete(s.t.Context(), claim, metav1.DeletePropagationBackground))
		}
		if phase := must(k8sclient.Volumes.In(s.kube, "").Get(s.t.Context(), volume))(s.t).Status.Phase; phase != corev1.VolumeReleased {
			return fmt.Errorf("volume %s is %s", volume, phase)
		}
		return nil
	})
	return "PersistentVolume//" + volume
}

// terminatedAt starts an import that is terminated as a step begins. The channel is closed once it has been.
func (b *saboteur) terminatedAt(t *testing.T, mode, step string) (*subject, chan struct{}) {
	s, done := b.subject(t, estate.VM{Disks: twoDisks}), make(chan struct{})
	b.scripts.Store(s.vm.ID, &script{subject: s, atStep: func(at string) {
		if at == step+" #1" {
			defer close(done)
			assert.NoError(t, b.temporal.TerminateWorkflow(t.Context(), s.id, "", "test"))
		}
	}})
	in := s.input()
	if in.Cutover, in.Warm = api.CutoverAuto, mode == "warm"; mode == "direct" {
		in.Engine = api.EngineDirect
	}
	s.launch(s.id, in)
	return s, done
}

// TestAftercare has a lab of its own, because gc looks at all of one.
func TestAftercare(t *testing.T) {
	b := newSaboteur(t)
	must(k8sclient.Secrets.In(b.kube, lab.ControlNamespace).Merge(t.Context(), "source-lab", `{"stringData":{"url":"`+b.vcenterURL+`"}}`))(t)
	t.Run("retire", func(t *testing.T) {
		for _, when := range []moment{beforeLanding, replyLost} {
			t.Run("each write fails "+string(when), func(t *testing.T) {
				t.Parallel()
				b.sweepRetirement(t, when)
			})
		}
	})
	b.subject(t, estate.VM{}).apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: kept}, provisioner: files.lab.vmferry.io, reclaimPolicy: Retain}`)
	t.Run("recover and gc leave nothing of ours and take nothing else", b.collect)
	t.Run("gc keeps the only copy", b.keepOnlyCopies)
}

func (b *saboteur) collect(t *testing.T) {
	var deck [][2]string
	for _, mode := range slices.Sorted(maps.Keys(lastSteps)) {
		for _, step := range lastSteps[mode] {
			deck = append(deck, [2]string{mode, step})
		}
	}
	rand.New(rand.NewPCG(*gcSeed, 0)).Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	deck = deck[:min(*gcImports, len(deck))]
	t.Logf("terminating at %v", deck)
	must(k8sclient.Secrets.In(b.kube, lab.ControlNamespace).Merge(t.Context(), "source-lab", `{"stringData":{"maxDisksPerHost":"100","maxDisksPerDatastore":"100"}}`))(t)
	waiting := b.subject(t, estate.VM{})
	waiting.start()
	// This one loses its record too, so that only gc can clean up after it.
	orphan, done := b.terminatedAt(t, "warm", "Recheck")
	subjects, terminations, ids := []*subject{}, []chan struct{}{done}, []string{orphan.id}
	for _, card := range deck {
		s, done := b.terminatedAt(t, card[0], card[1])
		subjects, terminations, ids = append(subjects, s), append(terminations, done), append(ids, s.id)
	}
	for _, done := range terminations {
		<-done
	}

	early := b.gc(t, "--yes")
	assert.ElementsMatch(t, ids, early.Recover)
	assert.Empty(t, early.with("deleted"), "all is left for recover")
	orphanKey := orphan.record().Key
	require.Contains(t, fmt.Sprint(orphan.staged()), "Secret/", "Forklift's copy of the password")
	require.NoError(t, control.ConfigMaps.In(b.kube, lab.ControlNamespace).Delete(t.Context(), orphan.storedRecord(), metav1.DeletePropagationBackground))
	for _, s := range subjects {
		s.ok("recover", s.id, "--detach")
	}
	for _, s := range subjects {
		s.finish(s.run())
	}

	// What a step that outlived its import would leave, beside things that look like it.
	undone := b.subject(t, estate.VM{})
	undone.start("--engine", "direct")
	undone.ok("cancel", undone.id)
	disk := func(name, key string) string {
		undone.apply(fmt.Sprintf(`{apiVersion: apps.cozystack.io/v1alpha1, kind: VMDisk, metadata: {name: %s, labels: {vmferry.io/import: %q}}, spec: {storage: 1Mi, storageClass: replicated}}`, name, key))
		return "VMDisk/" + undone.tenant + "/" + name
	}
	stray, foreign := disk(undone.vm.Name+"-disk-0", undone.record().Key), disk("of-another-installation", "0123456789")
	partial, unproven, theirs := undone.retainedVolume("vmferry-"+undone.record().Key+"-1-x"), undone.retainedVolume("vmferry-0123456789-1-x"), undone.retainedVolume("payroll")

	before, listed := b.everything(t), b.gc(t)
	assert.Subset(t, listed.with("delete"), []string{stray, partial, "Plan/vmferry/vmferry-" + orphanKey + "-1", "Slots/vmferry/" + orphan.id})
	assert.Subset(t, b.everything(t), listed.with("keep"))
	assert.Subset(t, b.everything(t), []string{stray, partial}, "a listing deletes nothing")
	swept := b.gc(t, "--yes")
	assert.Contains(t, fmt.Sprint(swept.Notes), orphan.id+" has no record and no workflow, and ITS SOURCE MAY BE OFF")
	assert.Subset(t, swept.with("deleted"), listed.with("delete"))
	assert.Subset(t, swept.with("keep"), []string{foreign, unproven})
	assert.NotContains(t, fmt.Sprint(swept.Items), "Provider", "an import that waits needs them")
	t.Logf("gc deleted %v", swept.with("deleted"))
	for i, s := range subjects {
		t.Logf("terminated at %v, ended %s", deck[i], s.record().Outcome)
		if s.record().Active == "target" {
			s.assertImported()
		} else {
			s.assertRestored()
		}
	}
	orphan.assertRestored()
	assert.NotContains(t, fmt.Sprint(b.everything(t)), orphanKey)
	waiting.signal(api.SignalCutover, nil)
	waiting.await(api.PhaseSucceeded)
	waiting.ok("rollback", waiting.id, "--yes")

	last := b.gc(t, "--yes")
	assert.Len(t, last.with("deleted"), 2, "the providers")
	assert.Contains(t, last.with("keep"), "VMDisk/"+waiting.tenant+"/"+waiting.vm.Name+"-disk-0")
	waiting.assertRolledBack()
	assert.NotContains(t, b.claims(t), "claims")
	after := b.everything(t)
	for _, k := range append(controlKinds, providers) {
		assert.Empty(t, must(k.In(b.kube, "").List(t.Context(), k8sclient.OwnerLabel))(t), k.Name)
	}
	assert.Subset(t, after, []string{foreign, unproven, theirs, "Secret/vmferry/source-lab"})
	assert.NotContains(t, after, stray)
	assert.NotContains(t, after, partial)
	assert.Subset(t, after, slices.DeleteFunc(before, func(name string) bool { return !strings.HasPrefix(name, "ConfigMap/vmferry/") }), "records stay")
	assert.Empty(t, b.gc(t).with("delete"))
}

// keepOnlyCopies sets up leftovers that gc would delete if it did not ask what they hold.
func (b *saboteur) keepOnlyCopies(t *testing.T) {
	copied, terminated := b.terminatedAt(t, "cold", "WaitForCopy")
	inUse, moved := b.subject(t, estate.VM{}), b.subject(t, estate.VM{})
	moved.ok(moved.auto("--storage-class", "kept", "--detach")...)
	inUse.start("--engine", "direct")
	inUse.ok("cancel", inUse.id)
	disk := inUse.vm.Name + "-disk-0"
	inUse.apply(fmt.Sprintf(`{apiVersion: apps.cozystack.io/v1alpha1, kind: VMDisk, metadata: {name: %s, labels: {vmferry.io/import: %q}}, spec: {storage: 1Mi}}`, disk, inUse.record().Key))
	inUse.apply(`{apiVersion: apps.cozystack.io/v1alpha1, kind: VMInstance, metadata: {name: theirs}, spec: {runStrategy: Halted, disks: [{name: ` + disk + `}]}}`)

	moved.await(api.PhaseSucceeded)
	volume := moved.record().Volumes[0].Volume
	must(b.Kubectl(t.Context(), "delete", "vminstances,vmdisks", "--all", "-n", moved.tenant))(t)
	must(b.Kubectl(t.Context(), "wait", "pv/"+volume, "--for=jsonpath={.status.phase}=Released", "--timeout", patience.String()))(t)

	<-terminated
	plan := "vmferry-" + copied.record().Key + "-1"
	must(b.Kubectl(t.Context(), "wait", "-n", lab.ControlNamespace, "migration/"+copied.owned(migrations)[0].Name, "--for=condition=Succeeded", "--timeout", patience.String()))(t)
	require.NoError(t, control.ConfigMaps.In(b.kube, lab.ControlNamespace).Delete(t.Context(), copied.storedRecord(), metav1.DeletePropagationBackground))

	precious := []string{"VMDisk/" + inUse.tenant + "/" + disk, "PersistentVolume//" + volume, "Plan/vmferry/" + plan}
	assert.Subset(t, b.gc(t, "--yes").with("keep"), precious)
	assert.Subset(t, b.everything(t), precious)
	assert.FileExists(t, b.Path("volumes/"+volume))
}
