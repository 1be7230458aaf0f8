package k8sclient

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The built-in kinds that several adapters use.
var (
	Claims     = Kind[corev1.PersistentVolumeClaim]{"v1", "PersistentVolumeClaim", "persistentvolumeclaims"}
	Volumes    = Kind[corev1.PersistentVolume]{"v1", "PersistentVolume", "persistentvolumes"}
	Secrets    = Kind[corev1.Secret]{"v1", "Secret", "secrets"}
	Namespaces = Kind[Meta]{"v1", "Namespace", "namespaces"}

	events = Kind[corev1.Event]{"v1", "Event", "events"}
)

const maxEvents = 3

// Events returns the latest warnings about objects of this name, as "Reason: message".
func (c *Client) Events(ctx context.Context, namespace, name string) ([]string, error) {
	found, err := events.In(c, namespace).list(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.name=" + name})
	slices.SortFunc(found, func(a, b *corev1.Event) int { return b.LastTimestamp.Compare(a.LastTimestamp.Time) })
	var texts []string
	for _, event := range found[:min(len(found), maxEvents)] {
		texts = append(texts, event.Reason+": "+event.Message)
	}
	return texts, err
}
