package vmimport_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
)

func TestAnUnknownEngineFailsTheImportBeforeAnythingIsMade(t *testing.T) {
	for _, name := range []string{"teleport", ""} {
		s := newSite(t)
		s.engine = name
		assert.Contains(t, s.run(auto, api.PhaseFailed).Error.Message, fmt.Sprintf("no engine %q", name))
		assert.Zero(t, s.calls["EnsureProviders"]+s.calls["PrepareDisks"]+s.calls["RequestShutdown"])
	}
}

func TestAnEngineThatCannotPrecopyNeverStopsTheSourceOfAWarmImport(t *testing.T) {
	s := newSite(t)
	s.engine = api.EngineDirect
	assert.Contains(t, s.run(api.ImportInput{Cutover: api.CutoverAuto, Warm: true}, api.PhaseFailed).Error.Message, "cannot copy a running VM")
	assert.Empty(t, s.stoppedAt)
}

func TestRollbackAndRecoverNeedNoDriver(t *testing.T) {
	for name, outcome := range map[string]api.Phase{api.WorkflowRollback: api.PhaseRolledBack, api.WorkflowRecover: api.PhaseSucceeded} {
		s := newSite(t)
		s.engine, s.committed, s.wasOn, s.sourceOn, s.targetOn = "teleport", true, true, false, true
		s.env.ExecuteWorkflow(name, api.ImportRef{ID: "import-lab-vm-1"})
		require.NoError(t, s.env.GetWorkflowError())
		assert.Equal(t, outcome, s.status().Phase)
		assert.Equal(t, []bool{outcome == api.PhaseRolledBack, outcome == api.PhaseSucceeded}, []bool{s.sourceOn, s.targetOn}, "source on, target on")
	}
}
