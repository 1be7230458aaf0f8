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

var sizesOfTypes = k8sclient.Kind[struct{ Spec typeSize }]{APIVersion: "instancetype.kubevirt.io/v1beta1", Name: "VirtualMachineClusterInstancetype", Resource: "virtualmachineclusterinstancetypes"}

type typeSize struct {
	CPU struct {
		Guest int64 `json:"guest"`
	} `json:"cpu"`
	Memory struct {
		Guest resource.Quantity `json:"guest"`
	} `json:"memory"`
}

// setResources sizes a launcher as pkg/virt-controller/services/renderresources.go does, with Cozystack's settings.
// KubeVirt sets the limits only where a quota counts them, and nothing else in the lab reads them.
func (s *kubevirt) setResources(ctx context.Context, compute *corev1.Container, vmi *control.VMI) error {
	cpus, guest, err := s.cpusAndMemory(ctx, vmi)
	if err != nil {
		return err
	}
	// The launcher's five programs, its threads and video memory, and the page tables (pkg/hypervisor/kvm/hypervisorbackend.go).
	memory := guest + (25+100+25+40+30+8*cpus+8+32)<<20 + guest/512
	namespace, err := k8sclient.Namespaces.In(s.Kube, "").Get(ctx, vmi.Namespace)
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

func (s *kubevirt) cpusAndMemory(ctx context.Context, vmi *control.VMI) (cpus, bytes int64, err error) {
	vm, err := control.VMs.In(s.Kube, vmi.Namespace).Get(ctx, vmi.Name)
	if err != nil {
		return 0, 0, err
	}
	if vm != nil && vm.Spec.InstanceType != nil {
		found, err := sizesOfTypes.In(s.Kube, "").Get(ctx, vm.Spec.InstanceType.Name)
		if err != nil {
			return 0, 0, err
		}
		if found == nil {
			return 0, 0, fmt.Errorf("there is no instance type %q", vm.Spec.InstanceType.Name)
		}
		return found.Spec.CPU.Guest, found.Spec.Memory.Guest.Value(), nil
	}
	domain := vmi.Spec.Domain
	if cpus = 1; domain.CPU != nil {
		cpus = max(domain.CPU.Sockets, 1) * max(domain.CPU.Cores, 1)
	}
	return cpus, domain.Resources.Requests.Memory().Value(), nil
}
