package upgrade

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/lab/estate"
)

// atOnce is how many scenarios the test drives at a time. Those that rest at their stage do not count.
const atOnce = 8

// scenario is one subtest. Its run calls acrossTheUpgrade once, when the released worker has done its part.
type scenario struct {
	name string
	// hasty is true if the stage is reached only when one of the released worker's deadlines passes.
	hasty bool
	run   func(*trial)
}

// trial is a scenario under way.
type trial struct {
	*world
	t *testing.T
	// stalls end the stalls of its copies.
	stalls []func()
	// acrossTheUpgrade returns once today's worker runs. It calls meanwhile, unless that is nil, while no worker does.
	acrossTheUpgrade func(meanwhile func() error)
}

// runBatch runs scenarios side by side in a lab, so that one upgrade serves them all. An import that rests
// at a stage sends Temporal a heartbeat every second, so a batch keeps to about thirty.
func runBatch(t *testing.T, cluster estate.Estate, scenarios ...[]scenario) {
	w := newWorld(t, cluster)
	w.observe(t)
	all := slices.Concat(scenarios...)
	b := &batch{world: w, turns: make(chan struct{}, atOnce), stopped: make(chan struct{}), upgraded: make(chan struct{}), abandoned: make(chan struct{})}
	defer b.running.Wait()
	defer close(b.abandoned)

	for _, hasty := range []bool{true, false} {
		deadlines := patientDeadlines
		if hasty {
			deadlines = hastyDeadlines
		}
		if !slices.ContainsFunc(all, func(one scenario) bool { return one.hasty == hasty }) {
			continue
		}
		w.startReleasedWorker(t, deadlines)
		for _, one := range all {
			if one.hasty == hasty {
				b.begin(t, one)
			}
		}
		b.reaching.Wait()
		w.stopWorker()
	}
	t.Log("The released worker has brought the imports to their stages, and has stopped")
	close(b.stopped)
	b.meanwhile.Wait()
	w.upgrade(t)
	close(b.upgraded)
	b.running.Wait()

	if !t.Failed() {
		w.assertNothingElseIsLeft(t)
		w.assertGCFindsOnlyProviders(t)
		w.assertReport(t)
		w.assertDoctorNamesUnlabelledClaims(t)
	}
}

// batch keeps the scenarios in step with the upgrade.
type batch struct {
	*world
	// turns holds a token for each scenario that is being driven.
	turns chan struct{}
	// These count the scenarios that have yet to reach their stage, to act while no worker runs, and to end.
	reaching, meanwhile, running sync.WaitGroup
	// These are closed when the released worker has stopped, when today's runs, and when the test gives up.
	stopped, upgraded, abandoned chan struct{}
}

// begin runs a scenario from a goroutine, because a parallel subtest would start only after the upgrade.
func (b *batch) begin(t *testing.T, one scenario) {
	b.reaching.Add(1)
	b.meanwhile.Add(1)
	b.running.Go(func() {
		reached, acted := sync.OnceFunc(b.reaching.Done), sync.OnceFunc(b.meanwhile.Done)
		defer reached()
		defer acted()
		t.Run(one.name, func(t *testing.T) {
			endTurn := b.takeTurn()
			defer func() { endTurn() }()
			one.run(&trial{world: b.world, t: t, acrossTheUpgrade: func(meanwhile func() error) {
				endTurn()
				reached()
				b.waitFor(t, b.stopped)
				if meanwhile != nil {
					require.NoError(t, meanwhile())
				}
				acted()
				b.waitFor(t, b.upgraded)
				endTurn = b.takeTurn()
			}})
		})
	})
}

func (b *batch) takeTurn() (end func()) {
	b.turns <- struct{}{}
	return sync.OnceFunc(func() { <-b.turns })
}

func (b *batch) waitFor(t *testing.T, moment chan struct{}) {
	select {
	case <-moment:
	case <-b.abandoned:
		t.Skip("the upgrade failed")
	}
}

// withReleased runs a command of the released program, which must succeed.
func (r *trial) withReleased(args ...string) {
	r.t.Helper()
	r.launch(r.t, r.released, args...).succeeds(r.t, nil)
}

// withToday is withReleased for today's program.
func (r *trial) withToday(args ...string) {
	r.t.Helper()
	r.launch(r.t, r.today, args...).succeeds(r.t, nil)
}

func (r *trial) resumeCopies() {
	for _, resume := range r.stalls {
		resume()
	}
}
