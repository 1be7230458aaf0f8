package e2e

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/lab/vcenter"
)

func TestDisksAsVSphereHasThem(t *testing.T) {
	t.Parallel()
	t.Run("a warm import notices a swapped disk before the shutdown", func(t *testing.T) {
		s := newSubject(t, estate.VM{Disks: twoDisks})
		s.start("--warm")
		require.NoError(t, s.VCenter.SwapDisk(s.vm, 1, vcenter.Swap{}))
		s.ok("approve", s.id)
		s.awaitNotice("planned again before the shutdown")
		s.until(func(status api.ImportStatus) bool {
			return status.Phase == api.PhaseAwaitingCutover && status.Precopy != nil
		})
		assert.Zero(t, s.record().count("shutdown requested"))
		s.ok("approve", s.id)
		s.await(api.PhaseSucceeded)
		s.assertImported()
	})
	t.Run("each disk on vSAN has a lease of its own", func(t *testing.T) {
		s := newSubject(t, estate.VM{VSAN: true, Disks: []estate.Disk{{SizeMiB: 1}, {SizeMiB: 1, Independent: true}}})
		assert.Empty(t, s.ok(s.direct()...).Notices)
		s.assertImported()
		assert.Equal(t, []string{vcenter.ExportCompleted, vcenter.ExportCompleted}, s.exportOutcomes())
	})
	t.Run("and so has one that comes empty elsewhere", func(t *testing.T) {
		s := newSubject(t, estate.VM{Fault: estate.SecondDiskEmpty, Disks: []estate.Disk{{SizeMiB: 1}, {SizeMiB: 1}, {SizeMiB: 1}, {SizeMiB: 1}}})
		assert.Empty(t, s.ok(s.direct()...).Notices)
		s.assertImported()
	})
	t.Run("a disk that always comes empty is never taken for one", func(t *testing.T) {
		s := newSubject(t, estate.VM{Fault: estate.ExportEmpty, Disks: twoDisks})
		assert.Contains(t, s.fails(api.CodeTransferFailed, s.direct()...).Error.Message, "reply was empty")
		s.assertRestored()
	})
}

// breakFor cuts the relay's connections, and passes nothing on for a time.
func (r *relay) breakFor(length time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, connection := range r.open {
		_ = connection.Close()
	}
	time.Sleep(length)
}

func TestADirectCopyOutlastsABreakToTemporalAndStillHearsACancel(t *testing.T) {
	w := ownWorld(t, lab.Options{NoWorker: true})
	link := newRelay(t, w.TemporalAddress)
	// With copy-heartbeat at an hour, a cancel that waited for it would outlast the test's patience.
	worker := w.NewWorker("behind-a-relay", "--deadlines", w.Deadlines()+",heartbeat=8s,copy-heartbeat=1h,stall=1h")
	worker.Env = append(worker.Env, "TEMPORAL_ADDRESS="+link.address)
	t.Cleanup(worker.Kill)
	require.NoError(t, worker.Start(t.Context()))

	resume := w.CDI.Stall(func(*corev1.PersistentVolumeClaim) bool { return true })
	defer resume()
	kept, canceled := w.subject(t, estate.VM{Disks: streamedDisk}), w.subject(t, estate.VM{Disks: streamedDisk})
	kept.ok(kept.direct("--detach")...)
	canceled.ok(canceled.direct("--detach")...)
	eventually(t, func() error {
		if kept.uploads() == nil || canceled.uploads() == nil {
			return errors.New("an upload has not begun")
		}
		return nil
	})
	link.breakFor(12 * time.Second)

	asked := time.Now()
	canceled.ok("cancel", canceled.id, "--detach")
	canceled.until(func(api.ImportStatus) bool { return canceled.on() })
	t.Logf("The source ran again %s after the cancel", time.Since(asked))
	resume()
	kept.await(api.PhaseSucceeded)
	kept.assertImported()
	assert.Equal(t, []string{vcenter.ExportCompleted}, kept.exportOutcomes(), "the copy was not begun again")
	canceled.await(api.PhaseCanceled)
	canceled.assertRestored()
	assert.Equal(t, []string{vcenter.ExportAborted}, canceled.exportOutcomes())
}
