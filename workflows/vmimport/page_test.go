package vmimport_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/sdk/v1"

	"github.com/vmferry/vmferry/api"
)

func (s *site) page() string {
	answer, err := s.env.QueryWorkflow("__temporal_workflow_metadata")
	require.NoError(s.t, err)
	var metadata sdk.WorkflowMetadata
	require.NoError(s.t, answer.Get(&metadata))
	return metadata.GetCurrentDetails()
}

func TestAPageStaysTrueAfterATerminationOrALaterRollback(t *testing.T) {
	s := newSite(t)
	var open string
	s.env.RegisterDelayedCallback(func() { open = s.page() }, time.Minute)
	s.signalAt(time.Hour, api.SignalCutover, nil)
	s.run(api.ImportInput{}, api.PhaseSucceeded)
	assert.Regexp(t, "(?s)Terminated.*vmferry recover default-test-workflow-id", open)

	ended := s.page()
	assert.Regexp(t, `(?s)^\*\*As of:\*\* 2027-03-06 13:00:00 UTC.*rollback.*vmferry status default-test-workflow-id`, ended)
	assert.NotContains(t, ended, "keep it off")
	assert.NotContains(t, ended, "vmferry recover")
}
