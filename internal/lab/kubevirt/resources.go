package kubevirt

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/k8sclient"
)

// setResources sizes a launcher as pkg/virt-controller/services/renderresources.go does, with Cozystack's settings.
// KubeVirt sets the limits only where a quota counts them, and nothing else in the lab reads them.
func (s *kubevirt) setResources(ctx context.Context, compute *corev1.Container, vm *control.VM) error {
	cpus, guest, err := s.cpusAndMemory(ctx, vm)
	if err != nil {
		return err
	}
	// The launcher's five programs, its threads and video memory, and the page tables (pkg/hypervisor/kvm/hypervisorbackend.go).
	memory := guest + (25+100+25+40+30+8*cpus+8+32)<<20 + guest/512
	namespace, err := k8sclient.Namespaces.In(s.Kube, "").Get(ctx, vm.Namespace)
	if namespace == nil {
		return err
	}
	ratio, unreadable := strconv.ParseFloat(namespace.Labels["alpha.kubevirt.io/auto-memory-limits-ratio"], 64)
	if unreadable != nil || ratio < 1 {
		ratio = 2
	}
	list := func(milliCPUs, bytes int64) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(milliCPUs, resource.DecimalSI), corev1.ResourceMemory: *resource.NewQuantity(bytes, resource.BinarySI)}
	}
	compute.Resources = corev1.ResourceRequirements{Requests: list(100*cpus, memory), Limits: list(1000*cpus, int64(float64(memory)*ratio))}
	return nil
}

func (s *kubevirt) cpusAndMemory(ctx context.Context, vm *control.VM) (cpus, bytes int64, err error) {
	if vm.Spec.InstanceType != nil {
		found, err := clusterInstanceTypes.In(s.Kube, "").Get(ctx, vm.Spec.InstanceType.Name)
		if err != nil {
			return 0, 0, err
		}
		if found == nil {
			return 0, 0, fmt.Errorf("there is no instance type %q", vm.Spec.InstanceType.Name)
		}
		return found.Spec.CPU.Guest, found.Spec.Memory.Guest.Value(), nil
	}
	domain := vm.Spec.Template.Spec.Domain
	if cpus = 1; domain.CPU != nil {
		cpus = max(domain.CPU.Sockets, 1) * max(domain.CPU.Cores, 1)
	}
	return cpus, domain.Resources.Requests.Memory().Value(), nil
}
