package forklift

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/k8sclient"
)

const (
	diskSource = "forklift.konveyor.io/disk-source"
	diskIndex  = "forklift.konveyor.io/disk-index"
)

func (p *planContext) selector(vm *vmStatus) string {
	return fmt.Sprintf("plan=%s,vmID=%s", p.plan.UID, vm.ID)
}

// meta names an object as generateName would, but the same on each try.
func (p *planContext) meta(vm *vmStatus, serial int) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:   fmt.Sprintf("%s-%s-%.3s%02d", p.plan.Name, vm.ID, p.migration.UID, serial),
		Labels: map[string]string{"plan": string(p.plan.UID), "migration": string(p.migration.UID), "vmID": vm.ID, "resource": "vm-config"},
	}
}

func (p *planContext) createDataVolumes(ctx context.Context, vm *vmStatus) error {
	known, err := p.inventory(ctx, vm.ID)
	login, loginErr := k8sclient.Secrets.In(p.Kube, p.source.Spec.Secret.Namespace).Get(ctx, p.source.Spec.Secret.Name)
	if known == nil || login == nil {
		return errors.Join(err, loginErr, errors.New("the VM or the provider's Secret is gone"))
	}
	copied := &corev1.Secret{ObjectMeta: p.meta(vm, 99), Data: map[string][]byte{"accessKeyId": login.Data["user"], "secretKey": login.Data["password"]}}
	err = errors.Join(
		control.IgnoreExists(k8sclient.Secrets.In(p.Kube, p.namespace()).Create(ctx, copied)),
		control.IgnoreExists(control.ConfigMaps.In(p.Kube, p.namespace()).Create(ctx, &corev1.ConfigMap{ObjectMeta: p.meta(vm, 99)})))
	if source := p.vcenter.VM(vm.ID); err != nil || source != nil && source.Fault == estate.NoDisks {
		return err
	}
	for i, disk := range known.indexedDisks() {
		mapped := p.storage.find(disk.Datastore.ID)
		if mapped == nil {
			continue // as the real one does
		}
		volume := &control.DataVolume{ObjectMeta: p.meta(vm, i)}
		volume.Annotations = map[string]string{diskSource: disk.File, diskIndex: strconv.Itoa(i), "cdi.kubevirt.io/storage.deleteAfterCompletion": "false"}
		maps.Copy(volume.Annotations, volume.Labels)
		volume.Spec.Source.VDDK = &control.VDDKSource{
			BackingFile: disk.File, InitImageURL: p.source.Spec.Settings["vddkInitImage"], SecretRef: copied.Name, URL: p.source.Spec.URL, UUID: known.UUID,
		}
		// What the map leaves open is left to CDI (pkg/controller/plan/adapter/vsphere/builder.go).
		volume.Spec.Storage.StorageClassName, volume.Spec.Storage.VolumeMode = mapped.Destination.StorageClass, mapped.Destination.VolumeMode
		if mode := mapped.Destination.AccessMode; mode != "" {
			volume.Spec.Storage.AccessModes = []corev1.PersistentVolumeAccessMode{mode}
		}
		volume.Spec.Storage.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity((disk.Capacity+1<<20-1)>>20<<20, resource.BinarySI)}
		if vm.Warm != nil {
			volume.Annotations["cdi.kubevirt.io/storage.bind.immediate.requested"] = "true"
			volume.Spec.Checkpoints = []control.Checkpoint{{Current: vm.Warm.Precopies[0].Snapshot}}
		}
		if err := control.IgnoreExists(control.DataVolumes.In(p.Kube, p.namespace()).Create(ctx, volume)); err != nil {
			return err
		}
	}
	return nil
}

// followCopy follows updateCopyProgress in pkg/controller/plan/migration.go,
// which has no case for a failed DataVolume.
func (p *planContext) followCopy(ctx context.Context, vm *vmStatus) (done bool, err error) {
	transfer := vm.step("DiskTransfer")
	if vm.Phase == "Finalize" {
		transfer = vm.step("Cutover")
	}
	volumes := p.dataVolumes.Select(func(v metav1.Object) bool {
		return v.GetLabels()["migration"] == string(p.migration.UID) && v.GetLabels()["vmID"] == vm.ID
	})
	source := p.vcenter.VM(vm.ID)
	done = len(volumes) == len(transfer.Tasks) || source != nil && source.Fault == estate.NoDisks
	transfer.Phase, transfer.Progress.Completed = "Completed", 0
	for _, volume := range volumes {
		at := slices.IndexFunc(transfer.Tasks, func(task *step) bool { return task.Name == volume.Annotations[diskSource] })
		if at < 0 {
			continue
		}
		task := transfer.Tasks[at]
		if err := p.followTask(ctx, vm, task, volume); err != nil {
			return false, err
		}
		if task.Phase == "Running" || task.Phase == "Pending" {
			transfer.Phase = task.Phase
		}
		if task.Error != nil {
			transfer.Error, vm.Error = task.Error, &failure{Phase: vm.Phase, Reasons: task.Error.Reasons}
		}
		done, transfer.Progress.Completed = done && task.Phase == "Completed", transfer.Progress.Completed+task.Progress.Completed
	}
	if done && vm.Warm != nil && vm.Phase == "CopyDisks" {
		vm.Warm.Successes++
		vm.Warm.Precopies[len(vm.Warm.Precopies)-1].End, vm.Warm.NextPrecopyAt = now(), now().Add(p.precopyInterval).Truncate(time.Second)
	}
	return done, nil
}

func (p *planContext) followTask(ctx context.Context, vm *vmStatus, task *step, volume *control.DataVolume) error {
	switch volume.Status.Phase {
	case "Succeeded":
		task.Phase, task.Progress.Completed = "Completed", task.Progress.Total
	case "Paused":
		claim, err := k8sclient.Claims.In(p.Kube, p.namespace()).Get(ctx, volume.Name)
		if claim == nil {
			return err
		}
		task.Phase, task.Progress.Completed = "Pending", 0
		if _, copied := claim.Annotations[control.CheckpointCopied+vm.Warm.Precopies[len(vm.Warm.Precopies)-1].Snapshot]; copied {
			task.Phase, task.Progress.Completed = "Completed", task.Progress.Total
		}
	case "ImportInProgress":
		percent, _ := strconv.ParseFloat(strings.TrimSuffix(volume.Status.Progress, "%"), 64)
		task.Phase, task.Progress.Completed = "Running", int64(percent*float64(task.Progress.Total)/100)
		pod, err := control.Pods.In(p.Kube, p.namespace()).Get(ctx, "importer-"+volume.Name)
		if pod != nil && len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].RestartCount > 3 {
			task.Error = &failure{Phase: "Running", Reasons: []string{pod.Status.ContainerStatuses[0].LastTerminationState.Terminated.Message}}
		}
		return err
	case "Failed":
		task.Phase = ""
	default:
		task.Phase = "Pending"
	}
	return nil
}

// createVM makes the VM the claims' only owner, and deletes the DataVolumes.
func (p *planContext) createVM(ctx context.Context, status *vmStatus) error {
	claims, vms := k8sclient.Claims.In(p.Kube, p.namespace()), control.VMs.In(p.Kube, p.namespace())
	disks, err := claims.List(ctx, p.selector(status))
	if err != nil {
		return err
	}
	slices.SortFunc(disks, func(a, b *corev1.PersistentVolumeClaim) int { return strings.Compare(a.Name, b.Name) })
	vm := &control.VM{ObjectMeta: p.meta(status, 0)}
	vm.Name, vm.Spec.RunStrategy = cmp.Or(status.TargetName, strings.ToLower(status.Name)), "Halted"
	if status.TargetPowerState == "on" || status.TargetPowerState != "off" && status.RestorePowerState == "On" {
		vm.Spec.RunStrategy = "Always"
	}
	for i, claim := range disks {
		volume := control.Volume{Name: fmt.Sprint("vol-", i), Claim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
		vm.Spec.Template.Spec.Volumes = append(vm.Spec.Template.Spec.Volumes, volume)
	}
	if err := control.IgnoreExists(vms.Create(ctx, vm)); err != nil {
		return err
	}
	if vm, err = vms.Get(ctx, vm.Name); vm == nil {
		return errors.Join(err, errors.New("the VM is gone"))
	}
	owner := control.OwnedBy(control.VMs, vm)
	owner[0].Controller = new(false)
	for _, claim := range disks {
		if _, err := claims.Merge(ctx, claim.Name, `{"metadata":{"ownerReferences":`+control.JSON(owner)+`}}`); err != nil {
			return err
		}
	}
	_, err = control.DataVolumes.In(p.Kube, p.namespace()).DeleteAll(ctx, p.selector(status))
	return err
}

// cleanUp follows cleanup in pkg/controller/plan/migration.go.
func (p *planContext) cleanUp(ctx context.Context, vm *vmStatus) (err error) {
	deletes := []func(context.Context, string) ([]string, error){
		k8sclient.Secrets.In(p.Kube, p.namespace()).DeleteAll, control.ConfigMaps.In(p.Kube, p.namespace()).DeleteAll,
	}
	if !vm.Conditions.has("Succeeded") && estate.On(p.plan.Spec.DeleteVMOnFailMigration) {
		deletes = append(deletes, control.VMs.In(p.Kube, p.namespace()).DeleteAll, control.DataVolumes.In(p.Kube, p.namespace()).DeleteAll)
	}
	for _, deleteAll := range deletes {
		_, deleteErr := deleteAll(ctx, p.selector(vm))
		err = errors.Join(err, deleteErr)
	}
	return errors.Join(err, p.removeSnapshot(ctx, vm))
}

func (p *planContext) archive(ctx context.Context) error {
	_, err := control.Jobs.In(p.Kube, p.namespace()).DeleteAll(ctx, "plan="+string(p.plan.UID))
	return errors.Join(err, p.eachVM(func(vm *vmStatus) error { return p.cleanUp(ctx, vm) }))
}
