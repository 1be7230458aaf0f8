package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/k8sclient"
)

// What people do by hand, behind vmferry's back. These return errors, since a saboteur's worker may call them.

// A VMInstance is changed through its release. Through Cozystack's API, each halted one would hold one of the lab's five Flux workers.
type instanceRelease struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec"`
}

var instanceReleases = k8sclient.Kind[instanceRelease]{APIVersion: "helm.toolkit.fluxcd.io/v2", Name: "HelmRelease", Resource: "helmreleases"}

func (s *subject) targets() ([]*instanceRelease, error) {
	return instanceReleases.In(s.kube, s.tenant).List(s.t.Context(), "apps.cozystack.io/application.kind=VMInstance")
}

// setTargets starts or halts every VMInstance of the tenant.
func (s *subject) setTargets(runStrategy string) error {
	all, err := s.targets()
	for _, release := range all {
		_, patchErr := instanceReleases.In(s.kube, s.tenant).Merge(s.t.Context(), release.Name, fmt.Sprintf(`{"spec":{"values":{"runStrategy":%q}}}`, runStrategy))
		err = errors.Join(err, patchErr)
	}
	return err
}

// deleteTargets deletes every VMInstance of the tenant, and leaves their VMDisks.
func (s *subject) deleteTargets() error {
	_, err := instanceReleases.In(s.kube, s.tenant).DeleteAll(s.t.Context(), "apps.cozystack.io/application.kind=VMInstance")
	return err
}

// createLike makes a VMInstance of another name with the disks of an old one, and none of vmferry's labels.
func (s *subject) createLike(old *instanceRelease, name, runStrategy string) error {
	release := &instanceRelease{ObjectMeta: metav1.ObjectMeta{Name: "vm-instance-" + name, Labels: maps.Clone(old.Labels)}}
	maps.DeleteFunc(release.Labels, func(key, _ string) bool { return strings.Contains(key, "vmferry") })
	release.Labels["apps.cozystack.io/application.name"] = name
	release.Spec = json.RawMessage(strings.NewReplacer(`"Halted"`, `"`+runStrategy+`"`, `"Always"`, `"`+runStrategy+`"`).Replace(string(old.Spec)))
	_, err := instanceReleases.In(s.kube, s.tenant).Create(s.t.Context(), release)
	return err
}

// guests lists the tenant's running VMs, and those that are starting or stopping.
func (s *subject) guests() ([]*control.VMI, error) {
	return control.VMIs.In(s.kube, s.tenant).List(s.t.Context(), "")
}

func (s *subject) awaitGuests(running int) {
	s.t.Helper()
	eventually(s.t, func() error {
		all, err := s.guests()
		if err == nil && (len(all) != running || slices.ContainsFunc(all, func(vmi *control.VMI) bool { return vmi.Status.Phase != "Running" })) {
			return fmt.Errorf("%d guests, and %d should run", len(all), running)
		}
		return err
	})
}

// removeTarget deletes the VMInstance, and waits until it is gone.
func (s *subject) removeTarget() {
	s.t.Helper()
	eventually(s.t, func() error {
		if left, err := s.targets(); len(left) > 0 || err != nil {
			return errors.Join(errors.New("the VMInstance is still there"), err, s.deleteTargets())
		}
		return nil
	})
	s.awaitGuests(0)
}

// restoreRecord puts a record from a backup in the place of the present one.
func (s *subject) restoreRecord(backup *corev1.ConfigMap) error {
	_, err := control.ConfigMaps.In(s.kube, lab.ControlNamespace).Merge(s.t.Context(), backup.Name,
		`{"metadata":{"labels":`+control.JSON(backup.Labels)+`},"data":`+control.JSON(backup.Data)+`}`)
	return err
}

// reset winds a workflow back to one of its workflow tasks, which choose picks by its index.
func (s *subject) reset(id string, choose func(tasks int) int) error {
	var tasks []int64
	for events := s.temporal.GetWorkflowHistory(s.t.Context(), id, "", false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		if err != nil {
			return err
		}
		if event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			tasks = append(tasks, event.GetEventId())
		}
	}
	if tasks == nil {
		return errors.New("the workflow has no task to go back to")
	}
	_, err := s.temporal.ResetWorkflowExecution(s.t.Context(), &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: "default", WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: id}, Reason: "test",
		WorkflowTaskFinishEventId: tasks[choose(len(tasks))], RequestId: fmt.Sprint("reset-", serial.Add(1)),
		ResetReapplyExcludeTypes: []enumspb.ResetReapplyExcludeType{enumspb.RESET_REAPPLY_EXCLUDE_TYPE_UPDATE},
	})
	return err
}

// volumeFiles returns the files that hold the tenant's disks.
func (s *subject) volumeFiles() (files []string) {
	s.t.Helper()
	for _, claim := range must(k8sclient.Claims.In(s.kube, s.tenant).List(s.t.Context(), ""))(s.t) {
		require.Nil(s.t, claim.DeletionTimestamp, "claim %s is being deleted", claim.Name)
		files = append(files, s.Path("volumes/"+claim.Spec.VolumeName))
	}
	return files
}
