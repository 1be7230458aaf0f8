package visibility

import (
	"context"
	"fmt"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/vmferry/vmferry/api"
)

// OldestServer is the first Temporal whose description of a workflow has its first run id. Without that, every import that runs would pass for a terminated one.
const OldestServer = "1.25"

// CheckServer refuses a Temporal that is too old, and returns its version. One that gives no version is a managed service, and passes.
func CheckServer(ctx context.Context, temporal client.Client) (string, error) {
	info, err := temporal.WorkflowService().GetSystemInfo(ctx, &workflowservice.GetSystemInfoRequest{})
	if err != nil {
		return "", fmt.Errorf("ask Temporal for its version: %w", err)
	}
	written := info.GetServerVersion()
	if is, err := version.ParseGeneric(written); err == nil && is.LessThan(version.MustParseGeneric(OldestServer)) {
		return written, api.Errorf(api.CodeRefused,
			"Temporal %s is too old: it cannot tell vmferry an import that runs from one that was terminated. Upgrade it to %s or later.", written, OldestServer)
	}
	return written, nil
}
