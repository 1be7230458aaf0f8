package cdi

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// stallPoll is how often a stalled copy looks whether it may go on.
const stallPoll = 250 * time.Millisecond

// Stall keeps bytes from reaching the claims that match, until resume is called. A stalled import holds its
// source's disk, and a stalled upload its connection. matches is asked only about copies that have begun.
func (s *CDI) Stall(matches func(*corev1.PersistentVolumeClaim) bool) (resume func()) {
	s.stalls.Store(&matches, matches)
	return func() { s.stalls.Delete(&matches) }
}

func (s *CDI) stalled(claim *corev1.PersistentVolumeClaim) (stalled bool) {
	s.stalls.Range(func(_, matches any) bool {
		stalled = matches.(func(*corev1.PersistentVolumeClaim) bool)(claim)
		return !stalled
	})
	return stalled
}

func (s *CDI) waitWhileStalled(ctx context.Context, claim *corev1.PersistentVolumeClaim) {
	for s.stalled(claim) && ctx.Err() == nil {
		time.Sleep(stallPoll)
	}
}
