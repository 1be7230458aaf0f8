package cozystack

import (
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"
)

// Stats is what Flux's waits have cost since the lab started.
type Stats struct {
	// Timeouts counts the waits that ran out, and WaitsForVMs those that were begun for a VM that was not ready.
	Timeouts, WaitsForVMs int
	// Queued is the longest that a change to a release has stood in line while every worker sat in a wait.
	Queued time.Duration
	// Waiting names the releases that hold a worker now, as NAMESPACE/NAME.
	Waiting []string
}

// Stats reads the figures.
func (f *Flux) Stats() Stats {
	m := &f.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	stats := m.stats
	stats.Waiting = slices.Clone(stats.Waiting)
	for _, joined := range m.line {
		stats.Queued = max(stats.Queued, m.blockedSoFar()-joined)
	}
	return stats
}

type meter struct {
	mu    sync.Mutex
	stats Stats
	// blocked is for how long all workers have been waiting at once, up to lastChange.
	blocked    time.Duration
	lastChange time.Time
	// line holds blockedSoFar as it was when each release joined the queue.
	line map[cache.ObjectName]time.Duration
}

func (m *meter) blockedSoFar() time.Duration {
	if len(m.stats.Waiting) == FluxWorkers {
		return m.blocked + time.Since(m.lastChange)
	}
	return m.blocked
}

func (m *meter) enqueued(key cache.ObjectName) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.line == nil {
		m.line = map[cache.ObjectName]time.Duration{}
	}
	if _, inLine := m.line[key]; !inLine {
		m.line[key] = m.blockedSoFar()
	}
}

func (m *meter) taken(key cache.ObjectName) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if joined, inLine := m.line[key]; inLine {
		m.stats.Queued = max(m.stats.Queued, m.blockedSoFar()-joined)
		delete(m.line, key)
	}
}

func (m *meter) waitBegan(key cache.ObjectName, kind string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blocked, m.lastChange = m.blockedSoFar(), time.Now()
	m.stats.Waiting = append(m.stats.Waiting, key.String())
	if kind == Instances.Name {
		m.stats.WaitsForVMs++
	}
}

func (m *meter) waitEnded(key cache.ObjectName, timedOut bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blocked, m.lastChange = m.blockedSoFar(), time.Now()
	m.stats.Waiting = slices.DeleteFunc(m.stats.Waiting, func(name string) bool { return name == key.String() })
	if timedOut {
		m.stats.Timeouts++
	}
}
