package upgrade

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
)

// wave has an app of two tiers, warm then direct, and a cold VM that follows it as an app of its own.
type wave struct {
	*trial
	name           string
	db, web, after *subject
}

const waveFile = `
apiVersion: vmferry.io/v1
name: %s
source: lab
cutover: %s
defaults: {storageClass: replicated}
apps:
  - name: shop
    tiers: [[{vm: %s, namespace: %s, warm: true}], [{vm: %s, namespace: %s, engine: direct}]]
  - name: reports
    after: [shop]
    tiers: [[{vm: %s, namespace: %s}]]
`

func (r *trial) newWave() wave {
	w := wave{trial: r, db: r.newSubject(estate.VM{}), web: r.newSubject(estate.VM{}), after: r.newSubject(estate.VM{})}
	w.name = "wave-of-" + w.db.vm.Name
	return w
}

// start starts the wave with the released program.
func (w wave) start(cutover string) {
	path := filepath.Join(w.t.TempDir(), "wave.yaml")
	written := fmt.Appendf(nil, waveFile, w.name, cutover, w.db.vm.Name, w.db.tenant, w.web.vm.Name, w.web.tenant, w.after.vm.Name, w.after.tenant)
	require.NoError(w.t, os.WriteFile(path, written, 0o600))
	w.withReleased("wave", "start", path, "--detach")
}

func (w wave) awaitEnd() (status api.WaveStatus) {
	w.t.Helper()
	eventually(w.t, func() error {
		run, err := w.starter.Find(w.t.Context(), w.name)
		if err == nil {
			status, err = w.starter.WaveStatus(w.t.Context(), run)
		}
		if err == nil && !status.Phase.Ended() {
			return fmt.Errorf("the wave is at %s", control.JSON(status))
		}
		return err
	})
	return status
}

// assertAllImported takes the number of imports that the first release began. They had no check, and so end as not verified.
func (w wave) assertAllImported(begunBefore int) {
	w.t.Helper()
	status := w.awaitEnd()
	require.Equal(w.t, api.Totals{VMs: 3, Succeeded: 3, Unverified: begunBefore}, status.Totals, control.JSON(status))
	for _, s := range []*subject{w.db, w.web, w.after} {
		s.assertImported()
	}
}

// takeToMidCopy leaves both of the app's sources off, one member handed off and the other in its last copy.
func (w wave) takeToMidCopy() {
	stalled := w.db.stallSecondDisk(false)
	w.start("auto")
	stalled()
	w.web.until(func(status api.ImportStatus) bool { return status.WaitingFor == w.db.vm.Name+" to be handed off" })
}

func TestWaves(t *testing.T) {
	var all []scenario
	for _, one := range []struct {
		name string
		run  func(wave)
	}{
		{"awaiting approval/approve", func(w wave) {
			w.start("approval")
			w.db.await(api.PhaseAwaitingCutover)
			w.acrossTheUpgrade(nil)
			w.db.write()
			w.withToday("approve", w.name)
			w.assertAllImported(1)
		}},
		{"app in mid-copy/finish", func(w wave) {
			w.takeToMidCopy()
			w.acrossTheUpgrade(nil)
			w.resumeCopies()
			w.assertAllImported(2)
		}},
		{"app in mid-copy/cancel", func(w wave) {
			w.takeToMidCopy()
			w.acrossTheUpgrade(nil)
			w.withToday("cancel", w.name)
			assert.Equal(w.t, api.PhaseCanceled, w.awaitEnd().Phase)
			w.db.assertUndone(api.PhaseCanceled)
			w.web.assertUndone(api.PhaseCanceled)
			w.after.assertOnlyTheSourceIsLeft()
		}},
		{"app committed/finish", func(w wave) {
			held := w.db.holdAt(http.MethodPatch, "/vminstances/")
			w.start("auto")
			held()
			w.acrossTheUpgrade(nil)
			w.assertAllImported(2)
		}},
		{"succeeded/roll the app back", func(w wave) {
			w.start("auto")
			require.Equal(w.t, api.PhaseSucceeded, w.awaitEnd().Phase)
			w.acrossTheUpgrade(nil)
			w.withToday("rollback", w.name, "--app", "shop", "--yes")
			w.db.assertRolledBack()
			w.web.assertRolledBack()
			w.after.assertImported()
		}},
	} {
		all = append(all, scenario{name: one.name, run: func(r *trial) { one.run(r.newWave()) }})
	}
	runBatch(t, estate.Estate{}, all)
}
