package hooks

import (
	"context"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/internal/adapter/webhook"
)

func webhooks(run *execution.Run) webhook.Store {
	return webhook.Store{Kube: run.Kube, Namespace: run.Namespace}
}

// CheckWebhooks refuses a new import that names a webhook which is not there. Once it is under way, one that has gone must not stop it.
func CheckWebhooks(ctx context.Context, imp *execution.Import) error {
	for _, name := range imp.Record.Input.Notify {
		if _, err := webhooks(imp.Run).Get(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// deliver sends an event to one webhook.
func deliver(ctx context.Context, run *execution.Run, in activities.DeliveryInput) error {
	receiver, err := webhooks(run).Get(ctx, in.Webhook)
	if err != nil {
		return err
	}
	return receiver.Send(ctx, run.Holder.WorkflowID, in.Event)
}
