// Package kubevirt stands in for KubeVirt: it runs and stops VirtualMachines.
// A running one is an instance and a pod, with either a real guest under QEMU or only the ports of its estate entry.
package kubevirt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/lab/vcenter"
	"github.com/vmferry/vmferry/k8sclient"
)

const nodeName = "node-1"

type kubevirt struct {
	*control.Cluster
	vcenter *vcenter.VCenter
	vms     control.Cache[control.VM]
	timers  control.Timers
	// loop is set before any VM exists.
	loop      atomic.Pointer[control.Loop]
	emulators emulators
	// addresses counts the addresses given out. guests holds each simulated guest's context.CancelFunc.
	addresses atomic.Uint32
	guests    sync.Map
}

// guest is what is on a VM's volumes.
type guest struct {
	estate.VM
	// files has the file of each volume, by its name in the VM.
	files map[string]string
}

// Start runs the stand-in. Guests get addresses in 127.subnet.0.0/16, and those that boot keep their logs under dir. stop ends them.
func Start(c *control.Cluster, v *vcenter.VCenter, subnet byte, dir string, log *slog.Logger) (stop func()) {
	s := &kubevirt{Cluster: c, vcenter: v, vms: control.Watch(c, control.VMs), emulators: emulators{dir: dir, log: log}}
	s.addresses.Store(uint32(subnet) << 16)
	loop := control.Run(c, s.vms, s.reconcile)
	s.loop.Store(&loop)
	control.Watch(c, control.VMIs).OnEvent(loop.WakeNamesake)
	return s.emulators.close
}

func (s *kubevirt) reconcile(ctx context.Context, namespace, name string) (again time.Duration, err error) {
	vm := s.vms.Get(namespace, name)
	vmi, err := control.VMIs.In(s.Kube, namespace).Get(ctx, name)
	if err != nil {
		return 0, err
	}
	if vmi == nil {
		s.emulators.kill(namespace, name)
		if stop, ok := s.guests.LoadAndDelete(namespace + "/" + name); ok {
			stop.(context.CancelFunc)()
		}
	}
	if vm == nil || vm.DeletionTimestamp != nil {
		return 0, nil
	}
	status := control.VMStatus{Printable: "Stopped"}
	switch {
	case vm.Spec.RunStrategy != "Halted":
		status, again, err = s.run(ctx, vm, vmi)
	case vmi != nil:
		status.Printable = "Stopping"
		if again = s.stopGuest(vmi); again == 0 {
			err = control.VMIs.In(s.Kube, namespace).Delete(ctx, vmi, metav1.DeletePropagationBackground)
		}
	}
	if status.ObservedGeneration = vm.Status.ObservedGeneration; vmi != nil && status.ObservedGeneration == 0 {
		status.ObservedGeneration = vm.Generation
	}
	if err != nil || control.Same(status, vm.Status) {
		return again, err
	}
	vm.Status = status
	_, err = control.VMs.In(s.Kube, namespace).UpdateStatus(ctx, vm)
	return again, err
}

func (s *kubevirt) run(ctx context.Context, vm *control.VM, vmi *control.VMI) (control.VMStatus, time.Duration, error) {
	if vmi != nil && vmi.Status.Phase == "Running" {
		return control.VMStatus{Printable: "Running", Ready: true, Conditions: []control.Condition{{Type: "Ready", Status: "True"}}}, 0, s.followGuest(ctx, vmi)
	}
	starting := control.VMStatus{Printable: "Starting"}
	guest, ready, err := s.guestOnDisks(ctx, vm)
	switch {
	case !ready:
		return control.VMStatus{Printable: "WaitingForVolumeBinding"}, time.Second, err
	case guest.Fault == estate.BootFails:
		return control.VMStatus{Printable: "CrashLoopBackOff"}, 0, nil
	case vmi == nil:
		// The cache may still say Always when the VM has been halted.
		if live, err := control.VMs.In(s.Kube, vm.Namespace).Get(ctx, vm.Name); live == nil || live.Spec.RunStrategy == "Halted" {
			return starting, 0, err
		}
		return starting, 0, control.IgnoreExists(control.VMIs.In(s.Kube, vm.Namespace).Create(ctx, &control.VMI{
			ObjectMeta: metav1.ObjectMeta{Name: vm.Name, Labels: vm.Spec.Template.Metadata.Labels, OwnerReferences: control.OwnedBy(control.VMs, vm)},
			Spec:       vm.Spec.Template.Spec,
		}))
	}
	if left := s.timers.Left("start "+string(vmi.UID), s.Delay); left > 0 {
		return starting, left, nil
	}
	err = s.launch(ctx, vm, vmi, guest)
	if failure, ok := errors.AsType[bootError](err); ok {
		return control.VMStatus{Printable: "CrashLoopBackOff", Conditions: []control.Condition{{Type: "Failure", Status: "True", Message: failure.Error()}}}, restartBackoff, nil
	}
	return starting, 0, err
}

// guestOnDisks returns the estate's entry for the guest on the VM's volumes, once all are bound.
func (s *kubevirt) guestOnDisks(ctx context.Context, vm *control.VM) (guest guest, ready bool, err error) {
	guest.files = map[string]string{}
	for _, volume := range vm.Spec.Template.Spec.Volumes {
		var name string
		switch {
		case volume.DataVolume != nil:
			name = volume.DataVolume.Name
			if filled, err := control.DataVolumes.In(s.Kube, vm.Namespace).Get(ctx, name); filled == nil || filled.Status.Phase != "Succeeded" {
				return guest, false, err
			}
		case volume.Claim != nil:
			name = volume.Claim.ClaimName
		default:
			continue
		}
		claim, err := k8sclient.Claims.In(s.Kube, vm.Namespace).Get(ctx, name)
		if claim == nil || claim.Status.Phase != corev1.ClaimBound {
			return guest, false, err
		}
		bound, err := k8sclient.Volumes.In(s.Kube, "").Get(ctx, claim.Spec.VolumeName)
		if bound == nil || bound.Spec.CSI == nil {
			return guest, false, err
		}
		guest.files[volume.Name] = bound.Spec.CSI.VolumeHandle
		if origin := s.vcenter.Origin(bound.Spec.CSI.VolumeHandle); origin != nil {
			guest.VM = origin.VM
		}
	}
	// An upload has no source, so the estate speaks of it by its target's name.
	if named := s.vcenter.Booting(strings.TrimPrefix(vm.Name, "vm-instance-")); named != nil && !guest.Boots {
		guest.VM = named.VM
	}
	return guest, true, nil
}

func (s *kubevirt) launch(ctx context.Context, vm *control.VM, vmi *control.VMI, guest guest) error {
	n := s.addresses.Add(1)
	address := netip.AddrFrom4([4]byte{127, byte(n >> 16), byte(n >> 8), byte(n)})
	pods, name := control.Pods.In(s.Kube, vmi.Namespace), fmt.Sprintf("virt-launcher-%s-%.5s", vmi.Name, vmi.UID)
	pod := &corev1.Pod{Spec: control.PodSpec("compute"), ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{"kubevirt.io/created-by": string(vmi.UID)}, OwnerReferences: control.OwnedBy(control.VMIs, vmi),
	}}
	pod.Spec.NodeName = nodeName
	if err := s.setResources(ctx, &pod.Spec.Containers[0], vm); err != nil {
		return err
	}
	if err := control.IgnoreExists(pods.Create(ctx, pod)); err != nil {
		return err
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: address.String(), PodIPs: []corev1.PodIP{{IP: address.String()}}}
	if _, err := pods.UpdateStatus(ctx, pod); err != nil {
		return err
	}
	vmi.Status = control.VMIStatus{
		Phase: "Running", NodeName: nodeName, Conditions: []control.Condition{{Type: "Ready", Status: "True"}},
		Interfaces: []control.Interface{{Name: "default", IPAddress: address.String()}},
	}
	if guest.Boots {
		if err := s.boot(ctx, vm, vmi, guest, address); err != nil {
			return err
		}
	} else if guest.Fault != estate.GuestHangs {
		vmi.Status.Conditions = append(vmi.Status.Conditions, agentConnected)
		if err := s.serve(ctx, vmi, address, guest.Ports); err != nil {
			return err
		}
	}
	_, err := control.VMIs.In(s.Kube, vmi.Namespace).UpdateStatus(ctx, vmi)
	return err
}

// serve answers 200 for / and /healthz on each port, until the instance goes.
func (s *kubevirt) serve(ctx context.Context, vmi *control.VMI, address netip.Addr, ports []uint16) error {
	ctx, stop := context.WithCancel(ctx)
	if earlier, ok := s.guests.Swap(vmi.Namespace+"/"+vmi.Name, stop); ok {
		earlier.(context.CancelFunc)()
	}
	mux := http.NewServeMux()
	for _, path := range []string{"/{$}", "/healthz"} {
		mux.HandleFunc(path, func(http.ResponseWriter, *http.Request) {})
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	for _, port := range ports {
		listener, err := net.Listen("tcp", netip.AddrPortFrom(address, port).String())
		if err != nil {
			return err
		}
		go func() { _ = server.Serve(listener) }()
	}
	return nil
}
