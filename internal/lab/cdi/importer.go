package cdi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/lab/sparse"
	"github.com/vmferry/vmferry/internal/lab/vcenter"
	"github.com/vmferry/vmferry/k8sclient"
)

const reports = 10

// importer is one pass over a disk.
type importer struct {
	// pass tells it from the passes for earlier claims and checkpoints.
	pass    string
	began   time.Time
	disk    *os.File
	release func()
	scratch *corev1.PersistentVolumeClaim
}

func (s *CDI) stopCopy(namespace, name string) {
	if running, ok := s.copies.LoadAndDelete(namespace + "/" + name); ok {
		running.(*importer).release()
	}
}

// fill moves a VDDK import on.
func (s *CDI) fill(ctx context.Context, volume *control.DataVolume, claim *corev1.PersistentVolumeClaim) (control.DataVolumeStatus, time.Duration, error) {
	status := control.DataVolumeStatus{ClaimName: claim.Name, Phase: "ImportInProgress", Progress: "0.00%"}
	checkpoint := ""
	if n := len(volume.Spec.Checkpoints); n > 0 {
		checkpoint = volume.Spec.Checkpoints[n-1].Current
	}
	if _, copied := claim.Annotations[copiedMark(checkpoint)]; copied {
		return finished(volume), 0, nil
	}
	vm := s.vcenter.Owner(volume.Spec.Source.VDDK.BackingFile)
	switch fault := s.fault(vm, volume); fault {
	case estate.TransferStalls:
		return status, 0, s.Warn(ctx, claim, "ErrImportFailed", "Unable to connect to vddk data source: dial tcp "+vm.Host+":902: i/o timeout")
	case estate.DataVolumeFails:
		status.Phase = "Failed"
		return status, 0, s.Warn(ctx, claim, "ErrClaimLost", "PVC "+claim.Name+" lost")
	case estate.TransferFails:
		status.Progress = "42.00%"
		return status, 0, s.crash(ctx, claim, "Unable to process data: test failure injected")
	}
	running, problem, err := s.importer(ctx, volume, claim, checkpoint)
	if problem != nil {
		return status, time.Second, s.crash(ctx, claim, problem.Error())
	}
	if running == nil {
		return status, time.Second, err
	}
	if s.stalled(claim) {
		return status, 4 * stallPoll, nil
	}
	length := cmp.Or(time.Duration(vm.CopyTime), s.Delay)
	if len(volume.Spec.Checkpoints) > 1 {
		length = s.Delay // only the changes
	}
	if spent := time.Since(running.began); spent < length {
		step := spent * reports / length
		status.Progress = fmt.Sprintf("%.2f%%", float64(step)*100/reports)
		return status, (step+1)*length/reports - spent + time.Millisecond, nil
	}
	if err := s.complete(ctx, running, vm, claim, checkpoint); err != nil {
		return status, 0, err
	}
	return finished(volume), 0, nil
}

func finished(volume *control.DataVolume) control.DataVolumeStatus {
	status := control.DataVolumeStatus{ClaimName: volume.Name, Phase: "Succeeded", Progress: "100.0%"}
	if len(volume.Spec.Checkpoints) > 0 && !volume.Spec.FinalCheckpoint {
		status.Phase = "Paused"
	}
	return status
}

// fault turns the faults that strike once into TransferFails for the first Migration that they meet.
func (s *CDI) fault(vm *vcenter.VM, volume *control.DataVolume) string {
	if vm == nil {
		return ""
	}
	if vm.Fault == estate.FirstDiskFails && volume.Spec.Source.VDDK.BackingFile == vm.Files[0] {
		return estate.TransferFails
	}
	if vm.Fault == estate.TransferFailsOnce || vm.Fault == estate.FirstDiskFailsOnce && volume.Spec.Source.VDDK.BackingFile == vm.Files[0] ||
		vm.Fault == estate.CutoverFailsOnce && volume.Spec.FinalCheckpoint {
		if first, _ := s.victims.LoadOrStore(vm.ID, volume.Labels["migration"]); first == volume.Labels["migration"] {
			return estate.TransferFails
		}
	}
	return vm.Fault
}

// importer returns the running pass, and starts one if need be. problem is what would crash the real pod.
func (s *CDI) importer(ctx context.Context, volume *control.DataVolume, claim *corev1.PersistentVolumeClaim, checkpoint string) (running *importer, problem, err error) {
	key, pass := volume.Namespace+"/"+volume.Name, string(claim.UID)+checkpoint
	if found, ok := s.copies.Load(key); ok && found.(*importer).pass == pass {
		return found.(*importer), nil, nil
	}
	s.stopCopy(volume.Namespace, volume.Name)
	login, err := k8sclient.Secrets.In(s.Kube, volume.Namespace).Get(ctx, volume.Spec.Source.VDDK.SecretRef)
	if err != nil {
		return nil, nil, err
	}
	if login == nil || !s.vcenter.Accepts(string(login.Data["accessKeyId"]), string(login.Data["secretKey"])) {
		return nil, errors.New("ServerFaultCode: Login failure"), nil
	}
	running = &importer{pass: pass, began: time.Now()}
	if len(volume.Spec.Checkpoints) <= 1 {
		if running.scratch, err = s.ensureScratch(ctx, claim); running.scratch == nil {
			return nil, nil, err
		}
	}
	if running.disk, running.release, problem = s.vcenter.OpenDisk(volume.Spec.Source.VDDK.BackingFile, checkpoint != ""); problem != nil {
		return nil, problem, nil
	}
	s.copies.Store(key, running)
	return running, nil, nil
}

// ensureScratch takes the scratch space's share of the quota. Without it the import hangs, as CDI's does.
func (s *CDI) ensureScratch(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, error) {
	claims := k8sclient.Claims.In(s.Kube, claim.Namespace)
	if found, err := claims.Get(ctx, claim.Name+"-scratch"); found != nil || err != nil {
		return found, err
	}
	size := resource.NewQuantity(claim.Spec.Resources.Requests.Storage().Value()*106/100, resource.BinarySI)
	// Its pod is what makes it bind, on any class.
	scratch, err := claims.Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: claim.Name + "-scratch", Annotations: map[string]string{control.BindAtOnce: ""}, OwnerReferences: control.OwnedBy(k8sclient.Claims, claim)},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, StorageClassName: claim.Spec.StorageClassName,
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *size}},
		},
	})
	if err != nil {
		return nil, s.Warn(ctx, claim, "ErrExceededQuota", err.Error())
	}
	return scratch, nil
}

func (s *CDI) complete(ctx context.Context, running *importer, vm *vcenter.VM, claim *corev1.PersistentVolumeClaim, checkpoint string) error {
	volume, err := k8sclient.Volumes.In(s.Kube, "").Get(ctx, claim.Spec.VolumeName)
	if volume == nil {
		return errors.Join(err, errors.New("the claim has no volume"))
	}
	path := volume.Spec.CSI.VolumeHandle
	if err := sparse.Copy(path, running.disk); err != nil {
		return err
	}
	s.vcenter.NoteCopy(path, vm)
	claims := k8sclient.Claims.In(s.Kube, claim.Namespace)
	if running.scratch != nil {
		if err := claims.Delete(ctx, running.scratch, metav1.DeletePropagationBackground); err != nil {
			return err
		}
	}
	// The mark also keeps a cold copy from being made twice when its status could not be written.
	if _, err := claims.Merge(ctx, claim.Name, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, copiedMark(checkpoint), "Succeeded")); err != nil {
		return err
	}
	s.stopCopy(claim.Namespace, claim.Name)
	return nil
}

func copiedMark(checkpoint string) string {
	if checkpoint == "" {
		return podPhase
	}
	return control.CheckpointCopied + checkpoint
}

// crash leaves an importer pod that has restarted four times, which is what makes Forklift give up.
func (s *CDI) crash(ctx context.Context, claim *corev1.PersistentVolumeClaim, message string) error {
	pod, err := s.ensurePod(ctx, claim, claim.Annotations[control.ImporterPod], "importer",
		"I0101 00:00:00.000000 1 importer.go:107] Starting importer", "E0101 00:00:01.000000 1 data-processor.go:243] "+message)
	if err != nil || len(pod.Status.ContainerStatuses) > 0 {
		return err
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "importer", RestartCount: 4, LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: message}},
	}}
	_, err = control.Pods.In(s.Kube, claim.Namespace).UpdateStatus(ctx, pod)
	return err
}
