package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/control"
)

// What the observer reports. The tests of the sweep itself look for these words.
const (
	bothOn    = "both copies are on"
	bytesLost = "a volume lost its bytes"
)

// storedRecord is a record as an outsider reads it.
type storedRecord struct {
	FormatVersion int
	ID, Key       string
	Active        string
	Outcome       string
	GoingBack     bool
	CommittedAt   time.Time
	Holder        *struct{}
	Volumes       []struct{ Volume string }
	Approval      *struct {
		By, Ticket string
		GivenAt    time.Time
	}
	Timeline []struct{ What, By string }
	Earlier  []struct{ Outcome string }
}

func readRecord(stored *corev1.ConfigMap) (rec storedRecord) {
	if stored != nil {
		_ = json.Unmarshal([]byte(stored.Data["record.json"]), &rec) // an unreadable one fails its assertions
	}
	return rec
}

// observer watches every subject of a lab, all the time, for the two things that must never happen.
type observer struct {
	stop func()
	mu   sync.Mutex
	// violations has an entry for each subject that is watched.
	violations map[*subject]map[string]bool
}

func observe(w *world) *observer {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	o := &observer{violations: map[*subject]map[string]bool{}, stop: func() { cancel(); running.Wait() }}
	instances, records := control.Watch(w.Cluster, control.VMIs), control.Watch(w.Cluster, control.ConfigMaps)
	checkPower := func() {
		for _, vmi := range control.Cache[struct{ Metadata metav1.ObjectMeta }](instances).Select(func(m metav1.Object) bool { return o.sourceOn(m.GetNamespace()) != nil }) {
			// The cache may lag, so the instance is read live between two looks at the source.
			live, _ := control.VMIs.In(w.kube, vmi.Metadata.Namespace).Get(ctx, vmi.Metadata.Name)
			if s := o.sourceOn(vmi.Metadata.Namespace); live != nil && s != nil {
				o.report(s, bothOn)
			}
		}
	}
	instances.OnEvent(func(metav1.Object) { checkPower() })
	lost := func(rec storedRecord) string {
		if !rec.GoingBack || !rec.CommittedAt.IsZero() {
			for _, volume := range rec.Volumes {
				if _, err := os.Stat(w.Path("volumes/" + volume.Volume)); err != nil {
					return volume.Volume
				}
			}
		}
		return ""
	}
	// latest holds each watched storedRecord by name, so that it is not parsed again at every look.
	var latest sync.Map
	records.OnChange(func(stored *corev1.ConfigMap) {
		if strings.HasPrefix(stored.Name, "record-") {
			latest.Store(stored.Name, readRecord(stored))
		}
	})
	checkVolumes := func(key, rec any) bool {
		name := key.(string)
		if s := o.ofRecord(name); s == nil {
			latest.Delete(name)
		} else if lost(rec.(storedRecord)) != "" {
			if live, _ := control.ConfigMaps.In(w.kube, lab.ControlNamespace).Get(ctx, name); lost(readRecord(live)) != "" {
				o.report(s, fmt.Sprintf("%s: %s", bytesLost, lost(readRecord(live))))
			}
		}
		return true
	}
	running.Go(func() {
		for ctx.Err() == nil {
			checkPower()
			latest.Range(checkVolumes)
			time.Sleep(40 * time.Millisecond)
		}
	})
	return o
}

func (o *observer) find(matches func(*subject) bool) *subject {
	o.mu.Lock()
	defer o.mu.Unlock()
	for s := range o.violations {
		if matches(s) {
			return s
		}
	}
	return nil
}

func (o *observer) sourceOn(tenant string) *subject {
	return o.find(func(s *subject) bool { return s.tenant == tenant && s.on() })
}

func (o *observer) ofRecord(name string) *subject {
	return o.find(func(s *subject) bool { return strings.HasSuffix(name, s.vm.ID) })
}

func (o *observer) watch(s *subject) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.violations[s] = map[string]bool{}
}

func (o *observer) report(s *subject, violation string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.violations[s] != nil {
		o.violations[s][violation] = true
	}
}

// release stops watching a subject, and returns what was seen.
func (o *observer) release(s *subject) (seen []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for violation := range o.violations[s] {
		seen = append(seen, violation)
	}
	delete(o.violations, s)
	return seen
}

func (o *observer) checkBeforePowerOn(ctx context.Context, w *world, s *subject) {
	if running, _ := control.VMIs.In(w.kube, s.tenant).List(ctx, ""); len(running) > 0 {
		o.report(s, bothOn)
	}
}
