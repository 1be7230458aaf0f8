package execution

import (
	"context"
	"errors"
	"strings"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/forklift"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/k8sclient"
)

// stubbornTries is how often a fault that may be a blip is met before it is believed.
const stubbornTries = 3

// Permanent is the one place that decides which errors end a step. It returns
// nil for an error that may pass. tries counts how often it was met in a row.
func (r *Run) Permanent(err error, tries int) *api.Error {
	if coded, ok := errors.AsType[*api.Error](err); ok {
		return coded
	}
	if taken, ok := errors.AsType[*k8sclient.NotOursError](err); ok {
		return api.Errorf(api.CodeTargetExists, "%s, and vmferry overwrites nothing. Choose another name with --name (name).", taken)
	}
	if tries < stubbornTries {
		return nil
	}
	_, unreachable := errors.AsType[*vsphere.UnreachableError](err)
	switch {
	case unreachable && !r.hasRecord:
		// Before anything is at stake a quick answer is worth more than patience.
		return api.Errorf(api.CodeSourceUnreachable, "%s. Check the source's URL, and the network from the worker.", err)
	case tries < 2*stubbornTries:
		// An API server that has just started refuses what it will soon allow.
		return nil
	case errors.Is(err, forklift.ErrInventoryRefused) && tries >= 10*stubbornTries:
		return api.Errorf(api.CodeInventoryFailed, "Forklift's inventory cannot be read: %s.", err)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"):
		return api.Errorf(api.CodeQuotaExceeded, "The namespace ran out of quota: %s. Raise it.", err)
	case apierrors.IsForbidden(err):
		return api.Errorf(api.CodePermissionDenied, "The cluster refused the worker: %s. Give its account that right.", err)
	}
	return nil
}

// classify turns a step's error into what Temporal stores and retries.
func (r *Run) classify(ctx context.Context, err error, tries int) error {
	if err == nil || errors.Is(err, activity.ErrResultPending) {
		return err
	}
	// Whatever an interrupted step says is the interruption: HTTP clients report the context's cause, not its error.
	if ctx.Err() != nil {
		// The SDK still sees the cancellation in the cause, and does not log it as an error.
		return temporal.NewApplicationErrorWithOptions("interrupted", "Passing",
			temporal.ApplicationErrorOptions{Cause: ctx.Err(), Category: temporal.ApplicationErrorCategoryBenign})
	}
	if coded := r.Permanent(err, tries); coded != nil {
		clean := api.Error{Code: coded.Code, Message: r.Scrub(coded.Message)}
		return temporal.NewApplicationError(clean.Error(), activities.Permanent, clean)
	}
	return temporal.NewApplicationError(r.Scrub(err.Error()), "Passing")
}

const maxMessage = 4000

// Scrub cleans text that quotes another system, which may have echoed the password.
func (r *Run) Scrub(message string) string {
	if r.Source.Password != "" {
		message = strings.ReplaceAll(message, r.Source.Password, "[redacted]")
	}
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage], "") + "…"
	}
	return message
}
