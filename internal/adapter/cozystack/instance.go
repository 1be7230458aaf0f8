package cozystack

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/hardware"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/k8sclient"
)

// instanceSpec spells out the empty values, because the chart's defaults are a
// running Ubuntu of another size.
type instanceSpec struct {
	RunStrategy     string             `json:"runStrategy"`
	InstanceType    string             `json:"instanceType"`
	InstanceProfile string             `json:"instanceProfile"`
	Resources       *instanceResources `json:"resources,omitempty"`
	Disks           []instanceDisk     `json:"disks"`
	Networks        []named            `json:"networks,omitempty"`
	Firmware        *instanceFirmware  `json:"firmware,omitempty"`
}

type instanceResources struct {
	// Cores is for each socket.
	Cores   intstr.IntOrString `json:"cpu"`
	Sockets intstr.IntOrString `json:"sockets"`
	Memory  resource.Quantity  `json:"memory"`
}

type instanceDisk struct {
	Name string `json:"name"`
	Bus  string `json:"bus"`
}

type instanceFirmware struct {
	Bootloader string `json:"bootloader"`
	SecureBoot bool   `json:"secureBoot"`
}

type named struct {
	Name string `json:"name"`
}

// placeholderProfile names no profile, so the chart of a VMInstance that has it fails at once, and renders nothing.
const placeholderProfile = "to-be-set-by-vmferry"

// ensureInstance creates the VMInstance in two writes. The apps API cannot turn Flux's wait off for one app, and
// a wait that has begun cannot be ended: it would hold one of the five workers that tenants share for ten minutes.
// So the app is created unfit to render, and one edit of its release both turns the wait off and makes it fit.
func (t Target) ensureInstance(ctx context.Context, hw hardware.Spec) (*app[instanceSpec], error) {
	all := instances.In(t.Kube, t.Namespace)
	instance, err := all.Ensure(ctx, t.newInstance(hw))
	if err != nil || instance.Spec.InstanceProfile != placeholderProfile {
		return instance, err
	}
	if err := t.offerDisks(ctx, string(instance.UID)); err != nil {
		return nil, err
	}
	return all.Edit(ctx, instance, withoutWait(k8sclient.Edit{Op: "replace", Path: "/spec/values/instanceProfile", Value: hw.Profile})...)
}

func (t Target) newInstance(hw hardware.Spec) *app[instanceSpec] {
	spec := instanceSpec{RunStrategy: halted, InstanceType: hw.InstanceType, InstanceProfile: placeholderProfile}
	if hw.InstanceType == "" {
		spec.Resources = &instanceResources{
			Cores: intstr.FromInt(hw.Cores), Sockets: intstr.FromInt(hw.Sockets), Memory: *resource.NewQuantity(hw.MemoryMiB<<20, resource.BinarySI),
		}
	}
	for _, disk := range t.Disks {
		spec.Disks = append(spec.Disks, instanceDisk{Name: disk, Bus: hw.DiskBus})
	}
	for _, network := range hw.Networks {
		spec.Networks = append(spec.Networks, named{network})
	}
	if hw.FirmwareField {
		spec.Firmware = &instanceFirmware{Bootloader: "bios"}
		if hw.Firmware.EFI {
			spec.Firmware = &instanceFirmware{Bootloader: "uefi", SecureBoot: hw.Firmware.SecureBoot}
		}
	}
	instance := &app[instanceSpec]{ObjectMeta: t.meta(t.Name), Spec: spec}
	instance.Annotations[startAnnotation] = startPending
	return instance
}

// BeginInstance creates the VMInstance, halted, if every VMDisk is there. Its chart needs
// only their DataVolumes, which HandOff makes first (packages/apps/vm-instance/templates/vm.yaml).
func (t Target) BeginInstance(ctx context.Context, hw hardware.Spec) (begun bool, err error) {
	for _, name := range t.Disks {
		if disk, err := disks.In(t.Kube, t.Namespace).Get(ctx, name); disk == nil {
			return false, err
		}
	}
	_, err = t.ensureInstance(ctx, hw)
	return err == nil, err
}

// EnsureInstance creates the VMInstance, halted, and checks the VM that
// Cozystack renders from it. It returns what to wait for, or "" when done.
func (t Target) EnsureInstance(ctx context.Context, hw hardware.Spec) (pending string, err error) {
	instance, err := t.ensureInstance(ctx, hw)
	if err != nil {
		return "", err
	}
	vm, err := vms.In(t.Kube, t.Namespace).Get(ctx, t.renderedName())
	if vm == nil {
		return "Cozystack to render VirtualMachine " + t.renderedName() + " (" + instance.unready() + ")", err
	}
	var inherited machine.Firmware
	if name := vm.Spec.Preference.Name; name != "" {
		p, err := preferences.In(t.Kube, "").Get(ctx, name)
		if p == nil {
			return "instance profile " + name + " to exist", err
		}
		inherited = p.profile().Firmware
	}
	if differences := vm.differences(t.Disks, hw, inherited); differences != nil {
		return "", api.Errorf(api.CodeTargetMismatch,
			"Cozystack rendered a VM that differs from the source: %s. Check that the cluster's vm-instance chart matches its ApplicationDefinition.", strings.Join(differences, "; "))
	}
	return "", nil
}

type virtualMachine struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		RunStrategy  string `json:"runStrategy"`
		InstanceType named  `json:"instancetype"`
		Preference   named  `json:"preference"`
		Template     struct {
			Spec struct {
				Domain   domain           `json:"domain"`
				Networks []named          `json:"networks"`
				Volumes  []renderedVolume `json:"volumes"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
	Status struct {
		Printable  string        `json:"printableStatus"`
		Conditions []vmCondition `json:"conditions"`
	} `json:"status"`
}

type renderedVolume struct {
	Name       string `json:"name"`
	DataVolume named  `json:"dataVolume"`
}

type renderedDisk struct {
	Name      string `json:"name"`
	BootOrder int    `json:"bootOrder"`
	Disk      struct {
		Bus string `json:"bus"`
	} `json:"disk"`
}

type domain struct {
	CPU struct {
		Cores   int `json:"cores"`
		Sockets int `json:"sockets"`
	} `json:"cpu"`
	Memory struct {
		Guest resource.Quantity `json:"guest"`
	} `json:"memory"`
	Resources struct {
		Requests struct {
			Memory resource.Quantity `json:"memory"`
		} `json:"requests"`
	} `json:"resources"`
	Firmware struct {
		Bootloader struct {
			BIOS *struct{} `json:"bios"`
			EFI  *efi      `json:"efi"`
		} `json:"bootloader"`
	} `json:"firmware"`
	Devices struct {
		Disks []renderedDisk `json:"disks"`
	} `json:"devices"`
}

// differences compares the rendered VM with what was asked for. Cozystack
// ignores fields that it does not know, so only the rendered VM shows what it took.
func (vm *virtualMachine) differences(diskNames []string, hw hardware.Spec, firmware machine.Firmware) (found []string) {
	compare := func(what string, got, want any) {
		if fmt.Sprint(got) != fmt.Sprint(want) {
			found = append(found, fmt.Sprintf("%s is %v and should be %v", what, got, want))
		}
	}
	template := vm.Spec.Template.Spec
	if loader := template.Domain.Firmware.Bootloader; loader.BIOS != nil || loader.EFI != nil {
		firmware = loader.EFI.firmware()
	}
	compare("the run strategy", vm.Spec.RunStrategy, halted)
	compare("the firmware", firmware, hw.Firmware)
	compare("the instance type", vm.Spec.InstanceType.Name, hw.InstanceType)
	compare("the profile", vm.Spec.Preference.Name, hw.Profile)
	if hw.InstanceType == "" {
		memory := template.Domain.Memory.Guest
		if memory.IsZero() {
			memory = template.Domain.Resources.Requests.Memory
		}
		compare("the number of sockets", template.Domain.CPU.Sockets, hw.Sockets)
		compare("the number of cores per socket", template.Domain.CPU.Cores, hw.Cores)
		compare("the memory in MiB", memory.Value()>>20, hw.MemoryMiB)
	}
	var got, want []string
	for _, disk := range template.Domain.Devices.Disks {
		if at := slices.IndexFunc(template.Volumes, func(v renderedVolume) bool { return v.Name == disk.Name }); at >= 0 {
			got = append(got, fmt.Sprintf("%d:%s:%s", disk.BootOrder, template.Volumes[at].DataVolume.Name, disk.Disk.Bus))
		}
	}
	for i, name := range diskNames {
		want = append(want, fmt.Sprintf("%d:%s:%s", i+1, diskPrefix+name, hw.DiskBus))
	}
	compare("the list of disks", got, want)
	for _, network := range hw.Networks {
		if !slices.Contains(template.Networks, named{network}) {
			found = append(found, "network "+network+" is missing")
		}
	}
	return found
}
