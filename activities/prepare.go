package activities

import (
	"context"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/forklift"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/k8sclient"
)

const forkliftAdvice = "Check the logs of Forklift's controller."

// EnsureProviders makes Forklift's providers for the source, waits until they
// work, and returns the name of the source's.
func (a *Activities) EnsureProviders(ctx context.Context, ref Ref) (string, error) {
	return onRecord(ctx, a, ref, forward, func(j *job) (string, error) {
		if _, err := j.vcenter(ctx); err != nil {
			return "", err
		}
		name, err := a.forklift().EnsureProviders(ctx, forklift.Source{
			Name: j.source.Name, Secret: j.source.SecretName(), URL: j.source.URL, VDDKImage: j.source.VDDKImage,
		})
		if err != nil {
			return "", err
		}
		return name, j.wait(ctx, deadline{
			limit: a.Timing.Provider, code: api.CodeProviderNotReady, advice: "Check that Forklift's controller runs and can reach vCenter.",
			watches: []k8sclient.Watch{a.forklift().WatchProvider(name), a.forklift().WatchProvider(forklift.Destination)},
		}, func() (string, error) {
			for _, provider := range []string{name, forklift.Destination} {
				if state, err := a.forklift().Provider(ctx, provider); state.Unready != "" {
					return "Provider " + provider + " (" + state.Unready + ")", err
				}
			}
			return "", nil
		})
	})
}

// PlanInput names an attempt and its source provider.
type PlanInput struct {
	AttemptRef
	Provider string `json:"provider"`
}

// CreatePlan builds the attempt's maps from Forklift's inventory, creates its
// Plan, and returns the key of the VM as it was planned.
func (a *Activities) CreatePlan(ctx context.Context, in PlanInput) (string, error) {
	return onRecord(ctx, a, in.Ref, forward, func(j *job) (string, error) {
		live, known, err := j.syncInventory(ctx, in.Provider, j.liveVM)
		if err != nil {
			return "", err
		}
		return live.CopyKey(), a.forklift().EnsurePlan(ctx, j.attempt(in.Attempt), forklift.PlanSettings{
			Description: "Made by vmferry for import " + j.rec.ID + ". Editing it can cancel the copy.",
			Provider:    in.Provider, Namespace: j.rec.Target.Namespace, StorageClass: j.rec.Target.StorageClass, Warm: j.rec.Input.Warm, VM: known,
		})
	})
}

// syncInventory waits until Forklift sees the VM as vCenter does.
func (j *job) syncInventory(ctx context.Context, provider string, read func(context.Context) (machine.VM, error)) (live machine.VM, known forklift.InventoryVM, err error) {
	err = j.wait(ctx, deadline{limit: j.Timing.Validation, code: api.CodeInventoryFailed, advice: forkliftAdvice, every: 2 * j.Timing.Retry}, func() (string, error) {
		state, err := j.forklift().Provider(ctx, provider)
		if state.UID == "" {
			return "Provider " + provider + " (" + state.Unready + ")", err
		}
		if live, err = read(ctx); err != nil {
			return "", err
		}
		if known, err = j.Inventory.VM(ctx, state.UID, live.ID); err != nil {
			return "", err
		}
		if lag := known.Lag(live); lag != "" {
			return "Forklift's inventory to catch up (" + lag + ")", nil
		}
		return "", nil
	})
	return live, known, err
}

// ValidationInput is the argument of WaitForPlan.
type ValidationInput struct {
	AttemptRef
	SourceOff bool `json:"sourceOff,omitempty"`
}

// WaitForPlan waits until Forklift has validated the attempt's Plan.
func (a *Activities) WaitForPlan(ctx context.Context, in ValidationInput) error {
	return act(ctx, a, in.Ref, forward, func(j *job) error {
		attempt, tools := j.attempt(in.Attempt), forklift.ToolsRequired
		if in.SourceOff {
			tools = forklift.ToolsMoot
		} else if j.rec.Input.ForceStopAfter != "" && !j.rec.Input.Warm {
			tools = forklift.ToolsWaived
		}
		// Forklift validates again every few seconds, and a restart makes it
		// wrong for a moment, so a verdict must last before it is believed.
		hopeful := time.Now()
		return j.wait(ctx, deadline{
			limit: a.Timing.Validation, code: api.CodePlanInvalid, advice: forkliftAdvice, watches: []k8sclient.Watch{a.forklift().WatchPlan(attempt)},
		}, func() (string, error) {
			verdict, err := a.forklift().Validation(ctx, attempt, tools)
			if err != nil || !verdict.NeedsChange {
				hopeful = time.Now()
			} else if time.Since(hopeful) > 10*a.Timing.Retry {
				return "", api.Errorf(api.CodePlanInvalid, "Forklift refused the Plan (%s). Fix that and import again.", verdict.Pending)
			}
			if verdict.Pending == "" {
				return "", err
			}
			return "Forklift to validate the Plan (" + verdict.Pending + ")", err
		})
	})
}
