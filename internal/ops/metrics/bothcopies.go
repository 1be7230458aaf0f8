package metrics

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/vmferry/vmferry/internal/ops/bothcopies"
)

const (
	// A search starts at a scrape, at most once in searchEvery. One that takes long is followed by restFactor times as long a rest.
	searchEvery   = 30 * time.Second
	restFactor    = 10
	searchTimeout = 5 * time.Minute
)

var (
	bothRunning = describe("both_copies_running", "Imported VMs whose source and target both run.")

	errNotSearched = errors.New("the first search has not ended")
)

// search keeps the last count of the VMs that run twice. It may take longer than a scrape can wait.
type search struct {
	find func(context.Context, []bothcopies.Candidate) ([]bothcopies.Pair, error)

	mu sync.Mutex
	// ended is closed when the search that runs has ended. It is nil while none does.
	ended chan struct{}
	due   time.Time
	count int
	err   error
}

// latest starts a search if one is due, waits for it while ctx lasts, and returns the last result.
func (s *search) latest(ctx context.Context, summaries []summary) (int, error) {
	s.mu.Lock()
	if s.ended == nil && !time.Now().Before(s.due) {
		s.ended = make(chan struct{})
		go s.run(context.WithoutCancel(ctx), summaries)
	}
	ended := s.ended
	s.mu.Unlock()
	if ended != nil {
		select {
		case <-ended:
		case <-ctx.Done():
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.due.IsZero() {
		return 0, errNotSearched
	}
	return s.count, s.err
}

func (s *search) run(ctx context.Context, summaries []summary) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	candidates := make([]bothcopies.Candidate, len(summaries))
	for i, summary := range summaries {
		candidates[i] = summary.candidate
	}
	began := time.Now()
	pairs, err := s.find(ctx, candidates)
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.ended)
	s.ended, s.count, s.err = nil, len(pairs), err
	s.due = time.Now().Add(max(searchEvery, min(restFactor*time.Since(began), searchTimeout)))
}

// readBothCopies reports what has been found even if some vCenter could not be read, since that must not silence an alert.
func (s *State) readBothCopies(ctx context.Context) ([]prometheus.Metric, error) {
	summaries, err := s.summaries()
	if err != nil {
		return nil, err
	}
	count, err := s.search.latest(ctx, summaries)
	if err != nil && count > 0 {
		s.logger.Warn("Some VMs were not checked for running twice", zap.Error(err))
		err = nil
	}
	return []prometheus.Metric{gauge(bothRunning, count)}, err
}
