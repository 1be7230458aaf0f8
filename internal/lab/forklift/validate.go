package forklift

import (
	"cmp"
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/k8sclient"
)

// planContext is a Plan and what it refers to.
type planContext struct {
	*Forklift
	plan                *plan
	source, destination *provider
	networks, storage   *resourceMap
	// migration is the one that is running.
	migration *migration
}

func (p *planContext) namespace() string { return p.plan.Spec.TargetNamespace }

// validate follows pkg/controller/plan/validation.go.
func (p *planContext) validate(ctx context.Context) (found conditions, err error) {
	spec := p.plan.Spec
	if p.source, p.destination = p.checkProviders(spec.Provider, &found); found.blocked() {
		return found, nil
	}
	p.networks = p.networkMaps.Get(spec.Map.Network.Namespace, spec.Map.Network.Name)
	p.storage = p.storageMaps.Get(spec.Map.Storage.Namespace, spec.Map.Storage.Name)
	if p.networks == nil {
		found.add("Critical", "NetworkMapRefNotValid", "NotFound", "Map.Network is not valid.")
	} else if !p.networks.Status.Conditions.has("Ready") {
		found.add("Critical", "NetworkMapNotReady", "", "Map.Network does not have Ready condition.")
	}
	if p.storage == nil {
		found.add("Critical", "StorageRefNotValid", "NotFound", "Map.Storage is not valid.")
	} else if !p.storage.Status.Conditions.has("Ready") {
		found.add("Critical", "StorageMapNotReady", "", "Map.Storage does not have Ready condition.")
	}
	if found.blocked() || p.plan.Status.Conditions.has("Executing", "Succeeded") || spec.Archived {
		return found, nil
	}
	for _, vm := range spec.VMs {
		if err := p.validateVM(ctx, vm, &found); err != nil {
			return nil, err
		}
	}
	err = p.validateVDDK(ctx, &found)
	return found, err
}

func (p *planContext) validateVM(ctx context.Context, asked planVM, found *conditions) error {
	vm, err := p.inventory(ctx, asked.ID)
	if vm == nil {
		found.add("Critical", "VMNotFound", "NotFound", "VM not found.", item(asked.ID, ""))
		return err
	}
	critical := func(failed bool, kind, reason, message string) {
		if failed {
			found.add("Critical", kind, reason, message, item(vm.ID, vm.Name))
		}
	}
	onPod := 0
	for _, nic := range vm.NICs {
		if entry := p.networks.find(nic.Network.ID); entry != nil && entry.Destination.Type == "pod" {
			onPod++
		}
	}
	critical(slices.ContainsFunc(vm.Networks, func(n idRef) bool { return p.networks.find(n.ID) == nil }), "VMNetworksNotMapped", "NotValid", "VM has unmapped networks.")
	critical(slices.ContainsFunc(vm.Disks, func(d inventoryDisk) bool { return p.storage.find(d.Datastore.ID) == nil }), "VMStorageNotMapped", "NotValid", "VM has unmapped storage.")
	critical(onPod > 1, "VMMultiplePodNetworkMappings", "NotValid", "VM has more than one interface mapped to the pod network.")
	critical(vm.PowerState == "poweredOn" && vm.ToolsRunning != "guestToolsRunning", "GuestToolsIssue", "NotValid", "VMware Tools issues detected.")
	critical(p.plan.warm() && !vm.ChangeTracking, "VMMissingChangedBlockTracking", "MissingChangedBlockTracking", "Changed Block Tracking (CBT) has not been enabled on some VM.")
	critical(p.plan.warm() && vm.Snapshot.ID != "" && len(p.plan.Status.Migration.History) == 0, "VMHasSnapshots", "NotValid", "VM has pre-existing snapshots which are incompatible with warm migration.")
	// A destination provider sees the VMs of its own namespace only.
	if p.destination.Namespace == p.namespace() {
		existing, err := control.VMs.In(p.Kube, p.namespace()).Get(ctx, cmp.Or(asked.TargetName, vm.Name))
		critical(existing != nil && existing.Labels["plan"] != string(p.plan.UID), "VMAlreadyExists", "NotUnique", "Target VM already exists.")
		return err
	}
	return nil
}

// validateVDDK runs a Job with the image in the target namespace, once for each Plan.
func (p *planContext) validateVDDK(ctx context.Context, found *conditions) error {
	image := p.source.Spec.Settings["vddkInitImage"]
	if image == "" {
		found.add("Critical", "VDDKInitImageUnavailable", "NotSet", "VDDK image not set on the provider, this is required for the raw copy mode migration")
		return nil
	}
	jobs, name := control.Jobs.In(p.Kube, p.namespace()), "vddk-validator-"+string(p.plan.UID)
	job, err := jobs.Get(ctx, name)
	if job == nil && err == nil {
		// Forklift makes a target namespace that is missing (ensureNamespace in pkg/controller/plan/util.go).
		err = control.IgnoreExists(k8sclient.Namespaces.In(p.Kube, "").Create(ctx, &k8sclient.Meta{ObjectMeta: metav1.ObjectMeta{Name: p.namespace()}}))
	}
	if job == nil && err == nil {
		job = &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"plan": string(p.plan.UID)}}}
		job.Spec.Template = corev1.PodTemplateSpec{Spec: control.PodSpec("validator")}
		job.Spec.Template.Spec.Containers[0].Image = image
		job, err = jobs.Create(ctx, job)
	}
	switch {
	case err != nil:
	case job.Status.Failed > 0:
		found.add("Critical", "VDDKInvalid", "NotSet", "VDDK init image is invalid")
	case job.Status.Succeeded == 0:
		found.add("Advisory", "ValidatingVDDK", "Started", "Validating VDDK init image")
	}
	return err
}
