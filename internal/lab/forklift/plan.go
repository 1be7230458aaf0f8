package forklift

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/internal/lab/control"
)

// reconcilePlan follows pkg/controller/plan/controller.go.
func (f *Forklift) reconcilePlan(ctx context.Context, namespace, name string) (time.Duration, error) {
	found, err := plans.In(f.Kube, namespace).Get(ctx, name)
	if found == nil || found.Status.Conditions.has("Archived") || found.Status.Conditions.has("Succeeded") && !found.Spec.Archived {
		return 0, err
	}
	p, status := &planContext{Forklift: f, plan: found}, &found.Status
	before := control.JSON(status)
	current, err := p.validate(ctx)
	if err != nil {
		return 0, err
	}
	again := loadTime
	switch {
	case found.Spec.Archived:
		if left := f.timers.Left("archive "+string(found.UID), f.Delay); left > 0 {
			return left, nil
		}
		// Without a provider nothing is cleaned up, and the Plan says Archived all the same.
		if !current.has("SourceProviderNotReady") {
			err = p.archive(ctx)
		}
		current.add("Advisory", "Archived", "UserRequested", "The migration plan has been archived.")
	case !current.blocked() && !current.has("ValidatingVDDK"):
		current.add("Required", "Ready", "", "The migration plan is ready.")
		again, err = p.execute(ctx)
	}
	if err != nil {
		return 0, err
	}
	if n := len(status.Migration.History); n > 0 {
		current = append(current, status.Migration.History[n-1].Conditions...)
	}
	if status.Conditions, status.ObservedGeneration = current.since(status.Conditions), found.Generation; control.JSON(status) != before {
		_, err = plans.In(f.Kube, namespace).UpdateStatus(ctx, found)
	}
	return again, err
}

func (p *planContext) snapshot(m ref) snapshot {
	return snapshot{
		Migration: m, Plan: refTo(p.plan.ObjectMeta),
		Map:      mapPair{Network: refTo(p.networks.ObjectMeta), Storage: refTo(p.storage.ObjectMeta)},
		Provider: providerPair{Source: refTo(p.source.ObjectMeta), Destination: refTo(p.destination.ObjectMeta)},
	}
}

// execute begins a waiting Migration, or moves the running one on by a phase.
func (p *planContext) execute(ctx context.Context) (time.Duration, error) {
	status, all := &p.plan.Status.Migration, p.migrationsOf(p.plan)
	if n := len(status.History); n == 0 || !status.History[n-1].Conditions.has("Executing") {
		for _, m := range all {
			if !slices.ContainsFunc(status.History, func(s snapshot) bool { return s.Migration.UID == m.UID }) {
				return 0, p.begin(ctx, m)
			}
		}
		return requeue, nil
	}
	active := &status.History[len(status.History)-1]
	end := func(outcome, message string) {
		active.Conditions = nil
		active.Conditions.add("Advisory", outcome, "", message)
	}
	current := p.snapshot(active.Migration)
	current.Conditions = active.Conditions
	at := slices.IndexFunc(all, func(m *migration) bool { return m.UID == active.Migration.UID })
	if at < 0 || !control.Same(current, active) {
		// The Migration was deleted, or something that it uses was edited. Its VMs' phases stay as they are.
		end("Canceled", "The plan execution has been CANCELED.")
		return 0, p.eachVM(func(vm *vmStatus) error { return p.abandon(ctx, vm) })
	}
	p.migration = all[at]
	some := func(kinds ...string) bool {
		return slices.ContainsFunc(status.VMs, func(vm *vmStatus) bool { return vm.Conditions.has(kinds...) })
	}
	if slices.ContainsFunc(status.VMs, func(vm *vmStatus) bool { return !vm.Conditions.has("Succeeded", "Failed", "Canceled") }) {
		again := requeue
		err := p.eachVM(func(vm *vmStatus) error {
			next, err := p.advance(ctx, vm)
			again = min(again, next)
			return err
		})
		return again, err
	}
	// The outcome reaches the Migration one phase after it shows on its VMs.
	if left := p.timers.Left("end "+string(active.Migration.UID), p.Delay); left > 0 {
		return left, nil
	}
	switch {
	case some("Failed"):
		end("Failed", "The plan execution has FAILED.")
	case some("Succeeded"):
		end("Succeeded", "The plan execution has SUCCEEDED.")
	default:
		end("Canceled", "The plan execution has been CANCELED.")
		return 0, nil
	}
	status.Completed = now()
	return 0, nil
}

func (p *planContext) eachVM(do func(*vmStatus) error) (err error) {
	for _, vm := range p.plan.Status.Migration.VMs {
		err = errors.Join(err, do(vm))
	}
	return err
}

func (p *planContext) begin(ctx context.Context, m *migration) error {
	if err := p.eachVM(func(vm *vmStatus) error { return p.cleanUp(ctx, vm) }); err != nil {
		return err
	}
	status := &p.plan.Status.Migration
	status.timed, status.VMs = timed{Started: now()}, nil
	for _, asked := range p.plan.Spec.VMs {
		vm, err := p.inventory(ctx, asked.ID)
		if vm == nil {
			return errors.Join(err, fmt.Errorf("VM %s is gone", asked.ID))
		}
		status.VMs = append(status.VMs, newVMStatus(asked, vm, p.plan.warm()))
	}
	begun := p.snapshot(refTo(m.ObjectMeta))
	begun.Conditions.add("Advisory", "Executing", "", "The plan is EXECUTING.")
	status.History = append(status.History, begun)
	return nil
}

// reconcileMigration only mirrors the Plan, as pkg/controller/migration does.
func (f *Forklift) reconcileMigration(ctx context.Context, namespace, name string) (time.Duration, error) {
	m := f.migrations.Get(namespace, name)
	if m == nil || m.Status.Conditions.has("Succeeded", "Failed", "Canceled") {
		return 0, nil
	}
	all, p := migrations.In(f.Kube, namespace), f.plans.Get(m.Spec.Plan.Namespace, m.Spec.Plan.Name)
	if p != nil && len(m.OwnerReferences) == 0 {
		owner := []metav1.OwnerReference{{APIVersion: apiVersion, Kind: plans.Name, Name: p.Name, UID: p.UID}}
		_, err := all.Merge(ctx, name, `{"metadata":{"ownerReferences":`+control.JSON(owner)+`}}`)
		return 0, err
	}
	status := m.Status
	status.Conditions, status.ObservedGeneration = nil, m.Generation
	if p == nil || !p.Status.Conditions.has("Ready") {
		status.Conditions.add("Critical", "PlanNotReady", "NotFound", "The `plan` does not have Ready condition.")
	} else {
		status.Conditions.add("Required", "Ready", "", "The migration is ready.")
		if history := p.Status.Migration.History; len(history) > 0 && history[len(history)-1].Migration.UID == m.UID {
			status.timed, status.VMs = p.Status.Migration.timed, p.Status.Migration.VMs
			switch outcome := history[len(history)-1].Conditions[0]; outcome.Type {
			case "Executing":
				status.Conditions.add("Advisory", "Running", "", "The migration is RUNNING.")
			case "Succeeded":
				status.Conditions.add("Advisory", outcome.Type, "", "The migration has SUCCEEDED.")
			case "Failed":
				status.Conditions.add("Advisory", outcome.Type, "", "The migration has FAILED.")
			default:
				status.Conditions = append(status.Conditions, outcome)
			}
		}
	}
	if status.Conditions.since(m.Status.Conditions); control.Same(status, m.Status) {
		return requeue, nil
	}
	m.Status = status
	_, err := all.UpdateStatus(ctx, m)
	return 0, err
}
