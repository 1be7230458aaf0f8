package visibility_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/ops/visibility"
)

// temporal has a version, and open workflows.
type temporal struct {
	client.Client
	version string
	open    []*workflowpb.WorkflowExecutionInfo
	lists   int
}

type service struct {
	workflowservice.WorkflowServiceClient
	version string
}

func (t *temporal) WorkflowService() workflowservice.WorkflowServiceClient {
	return service{version: t.version}
}

func (s service) GetSystemInfo(context.Context, *workflowservice.GetSystemInfoRequest, ...grpc.CallOption) (*workflowservice.GetSystemInfoResponse, error) {
	return &workflowservice.GetSystemInfoResponse{ServerVersion: s.version}, nil
}

func (t *temporal) ListWorkflow(_ context.Context, r *workflowservice.ListWorkflowExecutionsRequest) (*workflowservice.ListWorkflowExecutionsResponse, error) {
	t.lists++
	rest := t.open[len(r.GetNextPageToken())*int(r.GetPageSize()):]
	if len(rest) <= int(r.GetPageSize()) {
		return &workflowservice.ListWorkflowExecutionsResponse{Executions: rest}, nil
	}
	return &workflowservice.ListWorkflowExecutionsResponse{Executions: rest[:r.GetPageSize()], NextPageToken: append(r.GetNextPageToken(), 0)}, nil
}

func TestATemporalBefore125IsRefused(t *testing.T) {
	for version, refused := range map[string]bool{"1.24.3": true, "1.9.0": true, "1.25.0": false, "1.31.0-153.2": false, "2.0.0": false, "": false} {
		_, err := visibility.CheckServer(t.Context(), &temporal{version: version})
		if refused {
			require.ErrorContains(t, err, "Temporal "+version+" is too old")
		} else {
			require.NoError(t, err, version)
		}
	}
}

func TestAThousandOpenImportsAreCountedInOneCall(t *testing.T) {
	server := &temporal{}
	add := func(count int, workflow string, phase api.Phase, age time.Duration) {
		open := &workflowpb.WorkflowExecutionInfo{Type: &commonpb.WorkflowType{Name: workflow}, StartTime: timestamppb.New(time.Now().Add(-age))}
		if phase != "" {
			published, err := converter.GetDefaultDataConverter().ToPayload(phase)
			require.NoError(t, err)
			open.SearchAttributes = &commonpb.SearchAttributes{IndexedFields: map[string]*commonpb.Payload{api.AttributePhase: published}}
		}
		for range count {
			server.open = append(server.open, open)
		}
	}
	add(1500, api.WorkflowImportVM, api.PhaseAwaitingCutover, time.Hour)
	add(2, api.WorkflowRollback, api.PhaseNeedsAttention, time.Hour)
	add(3, api.WorkflowImportVM, "", time.Hour)
	add(4, api.WorkflowImportVM, "", 0)
	counts, err := visibility.CountOpen(t.Context(), server)
	require.NoError(t, err)
	assert.Equal(t, map[api.Phase]int{api.PhaseAwaitingCutover: 1500, api.PhaseNeedsAttention: 2, visibility.Unindexed: 3}, counts)
	assert.Equal(t, 2, server.lists)
}
