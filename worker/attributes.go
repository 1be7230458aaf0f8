package worker

import (
	"context"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/vmferry/vmferry/api"
)

var attributes = []string{api.AttributePhase, api.AttributeSource, api.AttributeNamespace, api.AttributeWave}

// ensureSearchAttributes reports whether workflows may publish search
// attributes. It registers them if the worker has the right to.
func ensureSearchAttributes(ctx context.Context, temporal client.Client, namespace string, logger *zap.Logger) bool {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	err := probeAttributes(ctx, temporal, namespace)
	if err != nil {
		if err = registerAttributes(ctx, temporal, namespace); err == nil {
			// The server takes a moment to notice them.
			for err = probeAttributes(ctx, temporal, namespace); err != nil && ctx.Err() == nil; err = probeAttributes(ctx, temporal, namespace) {
				time.Sleep(250 * time.Millisecond)
			}
		}
	}
	if err != nil {
		logger.Warn("Working without search attributes. To filter imports in the Web UI, register them as keywords and restart the worker",
			zap.Strings("attributes", attributes), zap.Error(err))
	}
	return err == nil
}

// probeAttributes needs no operator's rights, which Temporal Cloud does not give.
// A query fails when it names an attribute that is missing or does not hold text.
func probeAttributes(ctx context.Context, temporal client.Client, namespace string) error {
	query := `WorkflowType = "none"`
	for _, name := range attributes {
		query += fmt.Sprintf(` AND %s = "none"`, name)
	}
	_, err := temporal.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Namespace: namespace, Query: query})
	return err
}

func registerAttributes(ctx context.Context, temporal client.Client, namespace string) error {
	known, err := temporal.OperatorService().ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: namespace})
	if err != nil {
		return fmt.Errorf("list search attributes: %w", err)
	}
	missing := map[string]enumspb.IndexedValueType{}
	for _, name := range attributes {
		switch kind, exists := known.GetCustomAttributes()[name]; {
		case !exists:
			missing[name] = enumspb.INDEXED_VALUE_TYPE_KEYWORD
		case kind != enumspb.INDEXED_VALUE_TYPE_KEYWORD:
			return fmt.Errorf("search attribute %s has type %s", name, kind)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if _, err := temporal.OperatorService().AddSearchAttributes(ctx, &operatorservice.AddSearchAttributesRequest{Namespace: namespace, SearchAttributes: missing}); err != nil {
		return fmt.Errorf("register search attributes: %w", err)
	}
	return nil
}
