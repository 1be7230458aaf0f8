// Package hook runs the operator's Jobs. Each is made from a labelled ConfigMap in the control namespace.
package hook

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/naming"
	"github.com/vmferry/vmferry/k8sclient"
)

const (
	templateLabel = "vmferry.io/hook"
	templateKey   = "job.yaml"
	// ownerLabel is not the import's own, because a hook's Job and its log outlive the import.
	ownerLabel = "vmferry.io/hook-of"
	pointLabel = "vmferry.io/hook-point"

	defaultDeadline = 10 * time.Minute
	defaultKeep     = 7 * 24 * time.Hour
	// leastKeep is there because a Job that had gone would be run again by a worker that comes back.
	leastKeep = 24 * time.Hour
)

var (
	configMaps = k8sclient.Kind[corev1.ConfigMap]{APIVersion: "v1", Name: "ConfigMap", Resource: "configmaps"}
	jobs       = k8sclient.Kind[batchv1.Job]{APIVersion: "batch/v1", Name: "Job", Resource: "jobs"}
)

// Store is the hooks of one control namespace.
type Store struct {
	Kube      *k8sclient.Client
	Namespace string
}

// Check refuses a hook that does not exist or cannot be read.
func (s Store) Check(ctx context.Context, name string) error {
	_, err := s.template(ctx, name)
	return err
}

func (s Store) template(ctx context.Context, name string) (*batchv1.Job, error) {
	stored, err := configMaps.In(s.Kube, s.Namespace).Get(ctx, "hook-"+name)
	if err != nil {
		return nil, err
	}
	if stored == nil || stored.Labels[templateLabel] != name {
		return nil, api.Errorf(api.CodeHookInvalid, "There is no hook %q. Create ConfigMap %s/hook-%s with the label %s=%s, and a Job under the key %s.",
			name, s.Namespace, name, templateLabel, name, templateKey)
	}
	job, err := Parse(stored.Data[templateKey])
	if err != nil {
		return nil, api.Errorf(api.CodeHookInvalid, "The %s of ConfigMap %s/%s cannot be used: %.300s.", templateKey, s.Namespace, stored.Name, err.Error())
	}
	return job, nil
}

// Parse reads a template, and fills in what it leaves out.
func Parse(template string) (*batchv1.Job, error) {
	job := &batchv1.Job{}
	if err := yaml.UnmarshalStrict([]byte(template), job); err != nil {
		return nil, err
	}
	spec, pod := &job.Spec, &job.Spec.Template.Spec
	if job.Kind != "" && job.Kind != jobs.Name || len(pod.Containers) == 0 || slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == "" || c.Image == "" }) {
		return nil, fmt.Errorf("it must be a Job whose spec.template.spec.containers each have a name and an image")
	}
	pod.RestartPolicy = cmp.Or(pod.RestartPolicy, corev1.RestartPolicyNever)
	spec.BackoffLimit, spec.Suspend = cmp.Or(spec.BackoffLimit, new(int32(0))), nil
	spec.ActiveDeadlineSeconds = cmp.Or(spec.ActiveDeadlineSeconds, new(int64(defaultDeadline.Seconds())))
	spec.TTLSecondsAfterFinished = new(max(*cmp.Or(spec.TTLSecondsAfterFinished, new(int32(defaultKeep.Seconds()))), int32(leastKeep.Seconds())))
	return job, nil
}

// Run is one running of a hook. Equal ones are the same Job, so each is made once however often it is asked for.
type Run struct {
	Hook  string
	Point api.HookPoint
	// Owner stands for the import or the app, and Try for which of its tries at a cutover this is.
	Owner string
	Try   int
}

// Job is the name of the run's Job.
func (r Run) Job() string {
	return fmt.Sprintf("hook-%s-%s", strings.TrimRight(r.Hook[:min(len(r.Hook), 40)], "-"), naming.Hash(10, r.Hook, string(r.Point), r.Owner, fmt.Sprint(r.Try)))
}

// Variable is something that a hook is told.
type Variable struct{ Name, Value string }

// Start makes the run's Job, unless it exists.
func (s Store) Start(ctx context.Context, run Run, told []Variable) error {
	all := jobs.In(s.Kube, s.Namespace)
	if found, err := all.Get(ctx, run.Job()); found != nil || err != nil {
		return err
	}
	job, err := s.template(ctx, run.Hook)
	if err != nil {
		return err
	}
	job.ObjectMeta = metav1.ObjectMeta{Name: run.Job(), Labels: job.Labels, Annotations: job.Annotations}
	metav1.SetMetaDataLabel(&job.ObjectMeta, ownerLabel, run.Owner)
	metav1.SetMetaDataLabel(&job.ObjectMeta, pointLabel, string(run.Point))
	var env []corev1.EnvVar
	for _, v := range told {
		// Kubernetes expands $(NAME) in a value, by which a VM's name could fetch the hook's secrets.
		env = append(env, corev1.EnvVar{Name: v.Name, Value: strings.ReplaceAll(v.Value, "$", "$$")})
	}
	for _, containers := range [][]corev1.Container{job.Spec.Template.Spec.InitContainers, job.Spec.Template.Spec.Containers} {
		for i := range containers {
			containers[i].Env = slices.Concat(env, containers[i].Env)
		}
	}
	switch _, err = all.Create(ctx, job); {
	case apierrors.IsAlreadyExists(err):
		return nil
	case apierrors.IsInvalid(err):
		return api.Errorf(api.CodeHookFailed, "The cluster refused the Job of hook %q: %v. Correct ConfigMap %s/hook-%s.", run.Hook, err, s.Namespace, run.Hook)
	}
	return err
}

// Watch wakes a wait when the run's Job changes.
func (s Store) Watch(run Run) k8sclient.Watch {
	return jobs.In(s.Kube, s.Namespace).Watch(ownerLabel, s.Namespace, run.Job())
}

// Outcome reports whether the run has ended, and what went wrong. Its deadline is kept here too,
// in case no controller keeps it; grace is how long that one is given to act first.
func (s Store) Outcome(ctx context.Context, run Run, grace time.Duration) (ended bool, problem string, err error) {
	job, err := jobs.In(s.Kube, s.Namespace).Get(ctx, run.Job())
	switch {
	case err != nil:
		return false, "", err
	case job == nil:
		return true, "its Job was deleted", nil
	}
	if condition := final(job); condition != nil && condition.Type == batchv1.JobFailed {
		return true, strings.TrimSuffix(cmp.Or(condition.Reason, "its Job failed")+": "+condition.Message, ": "), nil
	} else if condition != nil {
		return true, "", nil
	}
	if deadline := time.Duration(*cmp.Or(job.Spec.ActiveDeadlineSeconds, new(int64(0)))) * time.Second; time.Since(job.CreationTimestamp.Time) > deadline+grace {
		return true, "it did not end within " + deadline.String(), nil
	}
	return false, "", nil
}

func final(job *batchv1.Job) *batchv1.JobCondition {
	at := slices.IndexFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
	})
	if at < 0 {
		return nil
	}
	return &job.Status.Conditions[at]
}

// Stop deletes an owner's Jobs that are still working toward the target, and names one that has yet to go.
func (s Store) Stop(ctx context.Context, owner string) (pending string, err error) {
	all := jobs.In(s.Kube, s.Namespace)
	found, err := all.List(ctx, fmt.Sprintf("%s=%s,%s!=%s", ownerLabel, owner, pointLabel, api.HookAfterRollback))
	for _, job := range found {
		if final(job) == nil {
			// In the foreground, the Job goes only when its pods have.
			if err := all.Delete(ctx, job, metav1.DeletePropagationForeground); err != nil {
				return "", err
			}
			pending = "Job " + job.Name + " to stop"
		}
	}
	return pending, err
}
