package upgrade

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/estate"
)

// stage is a place at which the released worker leaves an import.
type stage struct {
	name  string
	hasty bool
	// fault is the VM's.
	fault string
	reach func(*subject)
}

var (
	precopying = stage{name: "precopying", reach: func(s *subject) {
		stalled := s.stallSecondDisk(true)
		s.begin()
		stalled()
	}}
	awaitingApproval = stage{name: "awaiting approval", reach: func(s *subject) {
		s.begin()
		s.await(api.PhaseAwaitingCutover)
		require.NotEmpty(s.t, s.inventory(), "the release keeps its copy in the tenant")
	}}
	planDropped = stage{name: "plan dropped", hasty: true, reach: func(s *subject) {
		s.begin()
		s.await(api.PhaseAwaitingCutover)
		_, key := s.record()
		eventually(s.t, func() error {
			if left := must(plans.In(s.kube, lab.ControlNamespace).List(s.t.Context(), "vmferry.io/import="+key))(s.t); len(left) > 0 {
				return fmt.Errorf("Plan %s is still there", left[0].Name)
			}
			return nil
		})
	}}
	// The source is off, and Forklift has not been told to copy it.
	shuttingDown = stage{name: "shut down", reach: func(s *subject) {
		s.begin()
		s.await(api.PhaseAwaitingCutover)
		_, key := s.record()
		held := s.holdIf(func(r request) bool { return r.is(http.MethodPost, "/migrations", key) })
		s.approveWith(s.released)
		held()
		require.False(s.t, s.on())
	}}
	midCopy = stage{name: "mid-copy", reach: func(s *subject) {
		stalled := s.stallSecondDisk(false)
		s.cutOver()
		stalled()
	}}

	// Each of these is named for what has happened, and is held at the request that would come next.
	copied          = heldAt("copied", http.MethodPut, "/configmaps/record-", "disks copied")
	volumesRetained = heldAt("volumes retained", http.MethodPost, "/persistentvolumeclaims")
	volumesReleased = heldAt("volumes released", http.MethodPatch, "/persistentvolumes/", "/spec/claimRef")
	claimsBound     = heldAt("claims bound", http.MethodPost, "/vmdisks")
	handedOff       = heldAt("handed off", http.MethodGet, "/virtualmachines/vm-instance-")
	committing      = heldAt("committing", http.MethodPut, "/configmaps/record-", "committedAt")
	committed       = heldAt("committed", http.MethodPatch, "/vminstances/")
	verifying       = heldAt("verifying", http.MethodGet, "/virtualmachineinstances/vm-instance-")

	awaitingChecks = stage{name: "awaiting its checks", fault: estate.GuestHangs, reach: func(s *subject) {
		s.cutOver("--check", "agent")
		s.await(api.PhaseVerifying)
	}}
	heldForAttention = stage{name: "held for attention", hasty: true, fault: estate.GuestHangs, reach: func(s *subject) {
		s.cutOver("--check", "agent")
		require.Equal(s.t, api.CodeVerificationFailed, s.await(api.PhaseNeedsAttention).Error.Code)
	}}
	// It was canceled after the handoff. The source runs again, and the target has yet to be deleted.
	beingUndone = stage{name: "being undone", reach: func(s *subject) {
		// The restore reads the rendered VM too, so that hold must end with the cancel.
		var canceled atomic.Bool
		rendered := s.holdIf(func(r request) bool {
			return r.is(http.MethodGet, s.tenant, "/virtualmachines/vm-instance-") && !s.on() && !canceled.Load()
		})
		deleting := s.holdIf(func(r request) bool { return r.is(http.MethodDelete, s.tenant, "/vminstances/") })
		s.cutOver()
		rendered()
		s.withReleased("cancel", s.id, "--detach")
		canceled.Store(true)
		deleting()
	}}
	succeeded = stage{name: "succeeded", reach: func(s *subject) {
		s.cutOver()
		s.await(api.PhaseSucceeded)
	}}
)

func heldAt(name, method string, parts ...string) stage {
	return stage{name: name, reach: func(s *subject) {
		held := s.holdAt(method, parts...)
		s.cutOver()
		held()
	}}
}

// begin starts the import with the released program.
func (s *subject) begin(flags ...string) {
	s.t.Helper()
	s.withReleased(slices.Concat([]string{"import", s.vm.ID, "--source", lab.Source, "-n", s.tenant, "--storage-class", "replicated", "--detach"}, s.flags, flags)...)
}

// cutOver starts the import and approves it, both with the released program.
func (s *subject) cutOver(flags ...string) {
	s.t.Helper()
	s.begin(flags...)
	s.await(api.PhaseAwaitingCutover)
	s.approveWith(s.released)
}

func (s *subject) approveWith(program string) {
	s.t.Helper()
	s.write()
	s.launch(s.t, program, "approve", s.id).succeeds(s.t, nil)
}
