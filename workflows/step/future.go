package step

import (
	"errors"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
)

// Future is a step that has been started.
type Future[Out any] struct {
	// Untyped is for a workflow.Selector, and for callers that tell Temporal's own errors apart.
	Untyped workflow.Future
	code    api.Code
	summary string
}

// IsReady reports whether the step has ended.
func (f *Future[Out]) IsReady() bool { return f.Untyped.IsReady() }

// Get waits for the step to end.
func (f *Future[Out]) Get(ctx workflow.Context) (out Out, failure *api.Error) {
	err := f.Untyped.Get(ctx, &out)
	if err == nil {
		return out, nil
	}
	if temporal.IsCanceledError(err) {
		return out, Canceled()
	}
	cause := "its worker stopped answering"
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		var coded api.Error
		if failed.Type() == activities.Permanent && failed.Details(&coded) == nil {
			return out, &coded
		}
		cause = failed.Message()
	}
	return out, api.Errorf(f.code, "The step %q kept failing: %s. Check the worker's log, and that it reaches the cluster and vCenter.", f.summary, cause)
}

// Canceled is the failure of whatever a cancel has ended.
func Canceled() *api.Error {
	return &api.Error{Code: api.CodeCanceled, Message: "The import was canceled."}
}

// AsError turns a failure into the error of a workflow or an update, whose type is the failure's code.
func AsError(failure *api.Error, details ...any) error {
	if failure == nil {
		return nil
	}
	return temporal.NewNonRetryableApplicationError(failure.Message, string(failure.Code), nil, details...)
}
