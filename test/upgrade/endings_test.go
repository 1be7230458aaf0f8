package upgrade

import (
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/control"
)

// ending takes an import across the upgrade to its end, and judges that.
type ending struct {
	name string
	run  func(*subject)
}

var (
	finish = ending{"finish", func(s *subject) {
		s.acrossTheUpgrade(nil)
		s.resumeCopies()
		s.assertImported()
	}}
	approve = ending{"approve", func(s *subject) {
		s.acrossTheUpgrade(nil)
		s.resumeCopies()
		s.await(api.PhaseAwaitingCutover)
		s.approveWith(s.today)
		s.assertImported()
	}}
	accept = ending{"accept", func(s *subject) {
		s.acrossTheUpgrade(nil)
		s.withToday("accept", s.id)
		s.assertImported()
	}}
	cancel = ending{"cancel", func(s *subject) {
		s.acrossTheUpgrade(nil)
		s.withToday("cancel", s.id)
		s.assertUndone(api.PhaseCanceled)
	}}
	endCanceled = ending{"finish", func(s *subject) {
		s.acrossTheUpgrade(nil)
		s.assertUndone(api.PhaseCanceled)
	}}
	rollBack = ending{"rollback", func(s *subject) {
		s.acrossTheUpgrade(nil)
		s.withToday("rollback", s.id, "--yes")
		s.assertRolledBack()
	}}

	// Today's worker would take an import past its stage before a command could come, so this sends a signal that waits for it.
	cancelMeanwhile = ending{"cancel", func(s *subject) {
		s.acrossTheUpgrade(func() error { return s.temporal.SignalWorkflow(s.t.Context(), s.id, "", api.SignalCancel, nil) })
		s.assertUndone(api.PhaseCanceled)
	}}

	recoverUndoes = ending{"terminate and recover", func(s *subject) {
		s.terminateAndRecover()
		s.assertUndone(api.PhaseFailed)
	}}
	recoverFinishes = ending{"terminate and recover", func(s *subject) {
		s.terminateAndRecover()
		s.assertImported()
	}}
	// gc runs here beside the imports that are still open, and must do them no harm.
	collectWithoutRecord = ending{"lose the record and gc", func(s *subject) {
		s.acrossTheUpgrade(s.terminate)
		stored, _ := s.record()
		require.NoError(s.t, control.ConfigMaps.In(s.kube, lab.ControlNamespace).Delete(s.t.Context(), stored, metav1.DeletePropagationBackground))
		s.withToday("gc", "--yes")
		s.assertOnlyTheSourceIsLeft()
	}}
)

func (s *subject) terminate() error {
	return s.temporal.TerminateWorkflow(s.t.Context(), s.id, "", "test")
}

func (s *subject) terminateAndRecover() {
	s.t.Helper()
	s.acrossTheUpgrade(s.terminate)
	s.withToday("recover", s.id)
}
