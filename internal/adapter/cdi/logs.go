package cdi

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

const (
	podSelector = "app=containerized-data-importer"
	logLines    = 10
)

var pods = k8sclient.Kind[corev1.Pod]{APIVersion: "v1", Name: "Pod", Resource: "pods"}

// Log is the end of the log of an importer or an upload server. It may hold anything, secrets too.
type Log struct{ Pod, Text string }

// Logs reads those of the unfinished pods that fill the claims whose names start so, as many as limit, the most often restarted first.
func Logs(ctx context.Context, kube *k8sclient.Client, namespace, claimPrefix string, limit int) (logs []Log, err error) {
	claims, err := k8sclient.Claims.In(kube, namespace).List(ctx, "")
	if err != nil {
		return nil, err
	}
	// A pod is owned by the claim that it writes to, which a populator names after the UID of ours.
	var owners []string
	for _, claim := range claims {
		if strings.HasPrefix(claim.Name, claimPrefix) {
			owners = append(owners, claim.Name, "prime-"+string(claim.UID))
		}
	}
	found, err := pods.In(kube, namespace).List(ctx, podSelector)
	found = slices.DeleteFunc(found, func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded ||
			!slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return slices.Contains(owners, owner.Name) })
	})
	slices.SortStableFunc(found, func(a, b *corev1.Pod) int {
		return cmp.Compare(mainContainer(b).RestartCount, mainContainer(a).RestartCount)
	})
	for _, pod := range found[:min(len(found), limit)] {
		container := mainContainer(pod)
		// After a restart it is the run before that says what went wrong.
		crashed := container.LastTerminationState.Terminated != nil && container.State.Terminated == nil
		text, readErr := kube.LogTail(ctx, namespace, pod.Name, container.Name, crashed, logLines)
		if text != "" {
			logs = append(logs, Log{pod.Name, text})
		}
		err = cmp.Or(err, readErr)
	}
	return logs, err
}

// mainContainer is the only one that CDI's pods have, beside those that set them up.
func mainContainer(pod *corev1.Pod) corev1.ContainerStatus {
	if len(pod.Status.ContainerStatuses) == 0 {
		return corev1.ContainerStatus{}
	}
	return pod.Status.ContainerStatuses[0]
}
