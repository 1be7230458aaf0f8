package workflows

import (
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
)

func (w Workflows) wave(workflow.Context) error {
	return temporal.NewNonRetryableApplicationError("This worker does not run waves.", string(api.CodeRefused), nil)
}
