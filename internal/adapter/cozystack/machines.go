package cozystack

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

// guestMachine is a VMInstance, its VirtualMachine and its VirtualMachineInstance, or as many of them as exist.
type guestMachine struct {
	User
	claims []string
}

// The parts of those three that tell which disks a VM has, and whether it runs. Anyone may have written them, so little is read.
type (
	anyInstanceSpec struct {
		RunStrategy string  `json:"runStrategy"`
		Disks       []named `json:"disks"`
	}
	anyVM struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			RunStrategy string `json:"runStrategy"`
			Running     bool   `json:"running"`
			Template    struct {
				Spec volumeList `json:"spec"`
			} `json:"template"`
		} `json:"spec"`
		Status struct {
			// ObservedGeneration is set only from a running instance, and stays when that has gone (pkg/virt-controller/watch/vm/vm.go).
			ObservedGeneration int64 `json:"observedGeneration"`
		} `json:"status"`
	}
	anyVMI struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              volumeList `json:"spec"`
	}
	volumeList struct {
		Volumes []struct {
			DataVolume named `json:"dataVolume"`
			Claim      struct {
				Name string `json:"claimName"`
			} `json:"persistentVolumeClaim"`
		} `json:"volumes"`
	}
)

func (a volumeList) claims() (names []string) {
	for _, volume := range a.Volumes {
		names = append(names, cmp.Or(volume.DataVolume.Name, volume.Claim.Name))
	}
	return names
}

// machinesIn reads every VM of a namespace. A kind that the cluster lacks has none.
func (t Target) machinesIn(ctx context.Context, namespace string) ([]*guestMachine, error) {
	var (
		apps     []*app[anyInstanceSpec]
		rendered []*anyVM
		running  []*anyVMI
		group    errgroup.Group
	)
	group.Go(func() (err error) {
		apps, err = appKind[anyInstanceSpec](instances).In(t.Kube, namespace).List(ctx, "")
		return unlessNoSuchKind(err)
	})
	group.Go(func() (err error) {
		rendered, err = k8sclient.Kind[anyVM](vms).In(t.Kube, namespace).List(ctx, "")
		return unlessNoSuchKind(err)
	})
	group.Go(func() (err error) {
		running, err = k8sclient.Kind[anyVMI](vmis).In(t.Kube, namespace).List(ctx, "")
		return unlessNoSuchKind(err)
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}

	byName := map[string]*guestMachine{}
	note := func(kind, renderedName string, runs bool, claims []string) *guestMachine {
		m := byName[renderedName]
		if m == nil {
			m = &guestMachine{User: User{Kind: kind, Namespace: namespace, Name: renderedName, Namesake: namespace == t.Namespace && renderedName == t.renderedName()}}
			byName[renderedName] = m
		}
		m.Runs, m.HasRun, m.claims = m.Runs || runs, m.HasRun || runs, append(m.claims, claims...)
		return m
	}
	for _, instance := range apps {
		var claims []string
		for _, disk := range instance.Spec.Disks {
			claims = append(claims, DiskClaim(disk.Name))
		}
		// Without a strategy the chart runs the VM.
		m := note(instances.Name, instancePrefix+instance.Name, instance.Spec.RunStrategy != halted, claims)
		m.Name, m.uid = strings.TrimPrefix(m.Name, instancePrefix), string(instance.UID)
		if m.Ours = m.Namesake && t.Owner.Owns(instance); m.Ours {
			mark := instance.Annotations[startAnnotation]
			m.Namesake, m.StartRequested, m.StartRevoked = false, mark == startRequested, mark == startRevoked
		}
	}
	for _, vm := range rendered {
		m := note(vms.Name, vm.Name, vm.Spec.Running || cmp.Or(vm.Spec.RunStrategy, halted) != halted, vm.Spec.Template.Spec.claims())
		m.HasRun = m.HasRun || vm.Status.ObservedGeneration > 0
	}
	for _, vmi := range running {
		note(vmis.Name, vmi.Name, true, vmi.Spec.claims())
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *guestMachine) int { return cmp.Compare(a.Name, b.Name) }), nil
}

func unlessNoSuchKind(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
