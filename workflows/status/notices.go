package status

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/api"
)

const maxNotices = 10

// AddNotice returns the latest notices with one more.
func AddNotice(ctx workflow.Context, notices []api.Notice, format string, args ...any) []api.Notice {
	notice := api.Notice{At: workflow.Now(ctx).UTC(), Message: fmt.Sprintf(format, args...)}
	workflow.GetLogger(ctx).Info("Notice", "message", notice.Message)
	return append(slices.Clone(notices[max(0, len(notices)+1-maxNotices):]), notice)
}
