// Package kubevirt stands in for KubeVirt: it runs and stops VirtualMachines.
// A running one is an instance and a pod, with either a real guest under QEMU or only the ports of its estate entry.
package kubevirt

import (
	"cmp"
	"context"
	"errors"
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
	"github.com/vmferry/vmferry/internal/lab/kubelet"
	"github.com/vmferry/vmferry/internal/lab/lan"
	"github.com/vmferry/vmferry/internal/lab/vcenter"
	"github.com/vmferry/vmferry/k8sclient"
)

type kubevirt struct {
	*control.Cluster
	vcenter  *vcenter.VCenter
	vms      control.Cache[control.VM]
	logs     *kubelet.Logs
	networks *lan.Networks
	timers   control.Timers
	// loop is set before any VM exists.
	loop      atomic.Pointer[control.Loop]
	emulators emulators
	// addresses counts the addresses given out. guests holds each simulated guest's context.CancelFunc.
	addresses atomic.Uint32
	guests    sync.Map
	// firstTargets has the UID of the first instance of each estate VM whose first target hangs.
	firstTargets sync.Map
}

// guest is what is on a VM's volumes.
type guest struct {
	estate.VM
	// files has the file of each volume, by its name in the VM.
	files map[string]string
}

// Options configures the stand-in.
type Options struct {
	// Subnet gives guests their pod addresses, in 127.Subnet.0.0/16.
	Subnet byte
	// Dir gets the logs of the guests that boot.
	Dir      string
	Logs     *kubelet.Logs
	Networks *lan.Networks
}

// Start runs the stand-in. subresources is virt-api's part. stop ends the guests that boot.
func Start(c *control.Cluster, v *vcenter.VCenter, o Options) (subresources http.Handler, stop func()) {
	s := &kubevirt{Cluster: c, vcenter: v, logs: o.Logs, networks: o.Networks, vms: control.Watch(c, control.VMs), emulators: emulators{dir: o.Dir, log: c.Log()}}
	s.addresses.Store(uint32(o.Subnet) << 16)
	loop := control.Run(c, s.vms, s.reconcile)
	s.loop.Store(&loop)
	control.Watch(c, control.VMIs).OnEvent(loop.WakeNamesake)
	return s.subresources(), s.emulators.close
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
		// KubeVirt's webhook makes up a serial number for a VM that has none.
		firmware := &vm.Spec.Template.Spec.Domain.Firmware
		firmware.Serial = cmp.Or(firmware.Serial, string(vm.UID))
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
			guest.VM, guest.NICs = origin.VM, origin.Adapters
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
	spec := vmi.Spec
	adapters, err := settleAdapters(&spec, vm.Spec.Template.Metadata.Annotations)
	if err != nil {
		return bootError{err}
	}
	if guest.Fault == estate.FirstTargetHangs && vm.Labels[k8sclient.RehearsalLabel] == "" {
		if first, _ := s.firstTargets.LoadOrStore(guest.Name, vmi.UID); first == vmi.UID {
			guest.Fault = estate.GuestHangs
		}
	}
	console := consoleOf(guest)
	if guest.Boots {
		console = s.emulators.nextConsole(vmi.Namespace, vmi.Name)
	}
	if err := s.addLauncher(ctx, vm, vmi, address, console); err != nil {
		return err
	}
	vmi.Status = control.VMIStatus{Phase: "Running", NodeName: kubelet.NodeName, Conditions: []control.Condition{{Type: "Ready", Status: "True"}}}
	if guest.Boots {
		err = s.boot(ctx, vm, spec, guest, address)
	} else if guest.Fault != estate.GuestHangs {
		vmi.Status.Conditions = append(vmi.Status.Conditions, agentConnected)
		giveAddresses(adapters, guest.NICs)
		s.giveLeases(ctx, vm.Namespace, adapters)
		err = s.serve(ctx, vmi, address, adapters, guest.Ports)
	}
	if err != nil {
		return err
	}
	vmi.Status.Interfaces = statusOf(adapters, address)
	_, err = control.VMIs.In(s.Kube, vmi.Namespace).UpdateStatus(ctx, vmi)
	return err
}
