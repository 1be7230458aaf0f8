package e2e

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/k8sclient"
	"github.com/vmferry/vmferry/starter"
)

// path is one way through an import that the sweep breaks at every point.
type path struct {
	name string
	warm bool
	// disks is nil for one disk. The handoff of several is swept on the cold path.
	disks []estate.Disk
	// cancelAt is the step at which the path itself cancels.
	cancelAt string
	rollback bool
	// from is the first write that belongs to this path and not to the import before it.
	from string
}

var paths = []path{
	{name: "cold", disks: twoDisks},
	{name: "warm", warm: true},
	{name: "rollback", rollback: true, from: "Reopen"},
	{name: "undo", cancelAt: "CreateInstance #1", from: "TurnBack"},
}

// finish waits for a run without polling, and returns its status.
func (s *subject) finish(run starter.Run) api.ImportStatus {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	_ = s.temporal.GetWorkflow(ctx, run.WorkflowID, "").Get(ctx, nil) // the status says how it ended
	status := must(s.starter.Status(s.t.Context(), run))(s.t)
	require.True(s.t, status.Phase.Ended(), "it is at %s, waiting for %s; %v", status.Phase, status.WaitingFor, status.Error)
	return status
}

// walk takes a new VM along a path, under a script, and checks how it ends.
func (b *saboteur) walk(t *testing.T, p path, sc *script) {
	t.Helper()
	s := b.subject(t, estate.VM{Disks: p.disks})
	sc.subject = s
	sc.atStep = func(step string) {
		if step == p.cancelAt {
			assert.NoError(t, s.temporal.SignalWorkflow(t.Context(), s.id, "", api.SignalCancel, nil))
		}
	}
	b.scripts.Store(s.vm.ID, sc)
	in := s.input()
	in.Warm, in.Cutover = p.warm, api.CutoverAuto
	s.launch(s.id, in)
	status := s.finish(s.run())

	commit := slices.Index(sc.steps, "Commit #1")
	switch {
	case p.cancelAt != "" && (commit < 0 || slices.Index(sc.steps, p.cancelAt) < commit):
		require.Equal(t, api.PhaseCanceled, status.Phase, status.Error)
		s.assertRestored()
	case p.rollback:
		require.Equal(t, api.PhaseSucceeded, status.Phase, status.Error)
		status = s.finish(must(s.starter.Rollback(t.Context(), api.ImportRef{ID: s.id}))(t))
		require.Equal(t, api.PhaseRolledBack, status.Phase, status.Error)
		s.assertRolledBack()
	default:
		require.Equal(t, api.PhaseSucceeded, status.Phase, status.Error)
		s.assertImported()
	}
}

// timed are the writes whose number depends on who wins a race: a repeated patch of a claim or a VM, and the
// deletion of what Kubernetes or Cozystack may have removed first. They are failed when they do occur.
func timed(write string) bool {
	return strings.Contains(write, "PATCH persistentvolumeclaims vm-disk") && !strings.HasSuffix(write, "#1") ||
		strings.HasPrefix(write, "DeleteTarget") || strings.Contains(write, "PATCH virtualmachines") && !strings.HasSuffix(write, "#1")
}

// TestSweep finds every write of each path by running it once, then runs it twice more for each
// write, failing that write. It also cancels before each step.
func TestSweep(t *testing.T) {
	b := newSaboteur(t)
	must(k8sclient.Secrets.In(b.kube, lab.ControlNamespace).Merge(t.Context(), "source-lab", `{"stringData":{"url":"`+b.vcenterURL+`"}}`))(t)

	// The providers are made once and shared, so their writes are failed in turn, with nothing else running.
	for _, write := range []string{"EnsureProviders: POST providers #1", "EnsureProviders: POST providers #2"} {
		for _, when := range []moment{beforeLanding, replyLost} {
			t.Run(write+" "+string(when), func(t *testing.T) {
				must(kind(plans.APIVersion, "Provider").In(b.kube, lab.ControlNamespace).DeleteAll(t.Context(), k8sclient.OwnerLabel))(t)
				sc := &script{write: write, moment: when}
				b.walk(t, paths[0], sc)
				assert.True(t, sc.struck)
			})
		}
	}
	for _, p := range paths {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			found := &script{}
			b.walk(t, p, found)
			first := slices.IndexFunc(found.writes, func(write string) bool { return strings.HasPrefix(write, p.from) })
			require.GreaterOrEqual(t, first, 0)
			require.True(t, slices.ContainsFunc(found.writes[first:], func(write string) bool { return strings.HasPrefix(write, "vCenter") }), "vCenter's writes are seen")
			t.Logf("%d writes, %d steps", len(found.writes[first:]), len(found.steps))
			for _, write := range found.writes[first:] {
				for _, when := range []moment{beforeLanding, replyLost} {
					t.Run(write+" "+string(when), func(t *testing.T) {
						t.Parallel()
						sc := &script{write: write, moment: when}
						b.walk(t, p, sc)
						assert.True(t, sc.struck || timed(write), "the write was never made: %v", sc.writes)
					})
				}
			}
			for _, step := range found.steps {
				if p.from != "" {
					break
				}
				t.Run("cancel at "+step, func(t *testing.T) {
					t.Parallel()
					b.walk(t, path{warm: p.warm, cancelAt: step}, &script{})
				})
			}
		})
	}
}

// TestTheSweepCanFail breaks the product on purpose, and runs the part of the sweep that must notice.
func TestTheSweepCanFail(t *testing.T) {
	for name, mutant := range map[string]struct{ file, from, to, run, verdict string }{
		"a handoff without Retain": {
			"internal/cozystack/handoff.go", "volume, corev1.PersistentVolumeReclaimRetain, stillBound)", "volume, corev1.PersistentVolumeReclaimDelete, stillBound)",
			"cold/PATCH_persistentvolumes_#._before", bytesLost,
		},
		"a restore without the power-on": {
			"activities/restore.go", "if j.rec.WasRunning {", "if false {", "cold/cancel_at_StartCopy", sourceLeftOff,
		},
	} {
		t.Run(name, func(t *testing.T) {
			original := must(filepath.Abs(filepath.Join("..", "..", mutant.file)))(t)
			source := string(must(os.ReadFile(original))(t))
			require.Equal(t, 1, strings.Count(source, mutant.from), "the mutation no longer fits %s", mutant.file)
			changed, overlay := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
			require.NoError(t, os.WriteFile(changed, []byte(strings.Replace(source, mutant.from, mutant.to, 1)), 0o600))
			require.NoError(t, os.WriteFile(overlay, must(json.Marshal(map[string]map[string]string{"Replace": {original: changed}}))(t), 0o600))

			out, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-run", "^TestSweep$/"+mutant.run, ".").CombinedOutput()
			require.Error(t, err, "the sweep passed:\n%s", out)
			assert.Contains(t, string(out), mutant.verdict)
		})
	}
}
