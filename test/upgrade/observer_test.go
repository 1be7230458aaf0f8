package upgrade

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/internal/lab/control"
)

// observe watches, until the test ends, that no source is on while its tenant has an instance.
func (w *world) observe(t *testing.T) {
	instances := control.Watch(w.Cluster, control.VMIs)
	look := func() {
		running := map[string]string{}
		instances.Select(func(m metav1.Object) bool {
			running[m.GetNamespace()] = m.GetName()
			return false
		})
		for _, s := range w.allSubjects() {
			name, runs := running[s.tenant]
			if !runs || !s.on() {
				continue
			}
			// The cache may lag, so the instance is read live between two looks at the source.
			live, err := control.VMIs.In(w.kube, s.tenant).Get(t.Context(), name)
			if err != nil && t.Context().Err() == nil {
				t.Errorf("the observer could not read the instance in %s: %v", s.tenant, err)
			}
			if live != nil && s.on() {
				s.bothOn.Store(true)
			}
		}
	}
	stopped := make(chan struct{})
	t.Cleanup(func() { <-stopped })
	go func() {
		defer close(stopped)
		for ; t.Context().Err() == nil; time.Sleep(40 * time.Millisecond) {
			look()
		}
	}()
}

func (w *world) allSubjects() []*subject {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.subjects)
}
