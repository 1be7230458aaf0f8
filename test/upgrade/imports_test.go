package upgrade

import (
	"testing"
	"time"

	"github.com/vmferry/vmferry/internal/lab/estate"
)

func TestColdImports(t *testing.T) {
	runBatch(t, estate.Estate{}, cold.scenarios(
		from(awaitingApproval, approve, cancel),
		from(planDropped, approve, cancel),
		from(shuttingDown, finish),
		from(midCopy, finish, cancel, recoverUndoes),
		from(copied, finish, recoverUndoes),
		from(volumesRetained, finish, recoverUndoes),
		from(volumesReleased, finish, cancelMeanwhile, recoverUndoes),
		from(claimsBound, finish, recoverUndoes),
		from(handedOff, finish, cancelMeanwhile),
		from(committing, finish, recoverUndoes),
		from(committed, finish, recoverFinishes),
		from(verifying, finish),
		from(awaitingChecks, rollBack),
		from(heldForAttention, accept, rollBack),
		from(beingUndone, endCanceled),
		from(succeeded, finish, rollBack),
	))
}

func TestWarmAndDirectImports(t *testing.T) {
	runBatch(t, estate.Estate{}, warm.scenarios(
		from(precopying, approve, cancel),
		from(awaitingApproval, approve, cancel, recoverUndoes, collectWithoutRecord),
		from(midCopy, finish, cancel),
		from(volumesReleased, finish),
		from(committed, recoverFinishes),
		from(succeeded, rollBack),
	), direct.scenarios(
		from(awaitingApproval, approve, cancel, recoverUndoes),
		from(midCopy, finish, cancel, recoverUndoes),
		from(copied, finish, recoverUndoes),
		from(handedOff, finish, cancelMeanwhile),
		from(committed, finish),
		from(heldForAttention, rollBack),
		from(beingUndone, endCanceled),
		from(succeeded, rollBack),
	))
}

// Flux keeps one of its five workers on each target that the release has just made or started, so these are few.
// The rollback cannot end before that wait has timed out, which on a real cluster takes ten minutes.
func TestImportsWhoseTargetsFluxWaitsFor(t *testing.T) {
	runBatch(t, estate.Estate{FluxWaitsForVMs: true, FluxTimeout: estate.Duration(45 * time.Second)}, cold.scenarios(
		from(handedOff, finish),
		from(committed, recoverFinishes),
		from(succeeded, rollBack),
	), direct.scenarios(
		from(committed, finish),
	))
}

// mode is a way to import, and the flags that choose it.
type mode struct {
	name  string
	flags []string
}

var (
	cold   = mode{"cold", []string{"--engine", "forklift"}}
	warm   = mode{"warm", []string{"--warm"}}
	direct = mode{"direct", []string{"--engine", "direct"}}
)

// row is a stage, and the endings that are tried from it, each with a VM of its own.
type row struct {
	stage   stage
	endings []ending
}

func from(s stage, endings ...ending) row { return row{s, endings} }

func (m mode) scenarios(rows ...row) (all []scenario) {
	for _, one := range rows {
		for _, end := range one.endings {
			all = append(all, scenario{name: m.name + "/" + one.stage.name + "/" + end.name, hasty: one.stage.hasty, run: func(r *trial) {
				s := r.newSubject(estate.VM{Fault: one.stage.fault})
				s.flags = m.flags
				one.stage.reach(s)
				end.run(s)
			}})
		}
	}
	return all
}
