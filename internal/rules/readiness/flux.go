package readiness

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/vmferry/vmferry/api"
)

// DefaultFluxWorkers is how many releases one of Cozystack's helm-controllers works on at once.
const DefaultFluxWorkers = 5

// StopWaitingForVMs turns Flux's wait off for the VMInstances that are created or updated from then on.
const StopWaitingForVMs = "`kubectl annotate applicationdefinition vm-instance release.cozystack.io/helm-install-disable-wait=true && " +
	"kubectl -n cozy-system rollout restart deployment cozystack-api`"

// Release is how a HelmRelease stands.
type Release struct {
	Namespace, Name string
	// Waits is true if Flux keeps a worker on it until what it renders is ready.
	Waits bool
	// Running is true while Helm works on it, which it has done for RunningFor.
	Running    bool
	RunningFor time.Duration
	// Changed is true if its spec is newer than the one that Flux last took up.
	Changed bool
	// Failure is why Helm's last try failed, if it did.
	Failure string
	// Ours is true if an import made it.
	Ours bool
}

var timedOut = regexp.MustCompile(`timeout waiting|timed out waiting|deadline exceeded`)

// longAction is more than Helm needs unless it waits, for the release or for a hook.
const longAction = 30 * time.Second

// holdsWorker also counts a release that rests after a timeout, since Flux waits for it again within half a minute.
func (r Release) holdsWorker() bool {
	// Turning a wait off does not end one that has begun.
	mayBeWaiting := r.Waits || r.Changed || r.RunningFor >= longAction
	return r.Running && mayBeWaiting || r.Waits && timedOut.MatchString(r.Failure)
}

// Shard is one helm-controller, which several tenants share.
type Shard struct {
	Name string
	// Workers is zero while the controller does not run.
	Workers  int
	Releases []Release
}

// Held returns the releases that hold a worker each, or are about to.
func (s Shard) Held() []Release {
	held := slices.DeleteFunc(slices.Clone(s.Releases), func(r Release) bool { return !r.holdsWorker() })
	slices.SortFunc(held, func(a, b Release) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return held
}

// Check refuses a shard in which a new release would have to queue. One free worker is enough, as vmferry's releases do not wait.
func (s Shard) Check() *api.Error {
	held := s.Held()
	switch {
	case s.Workers == 0:
		return api.Errorf(api.CodeFluxBusy, "Flux's controller for shard %s does not run, so no target could be made. See why with `kubectl -n cozy-fluxcd get pods`.", s.Name)
	case len(held) < s.Workers:
		return nil
	}
	return api.Errorf(api.CodeFluxBusy, "All %d workers of Flux's shard %s wait for releases that are not ready, so a target could queue for ten minutes or more: %s. %s",
		s.Workers, s.Name, NameReleases(held), FreeWorkerFix(held))
}

// NameReleases lists the first few.
func NameReleases(releases []Release) string {
	const most = 8
	var names []string
	for _, r := range releases[:min(len(releases), most)] {
		names = append(names, r.Namespace+"/"+r.Name)
	}
	if len(releases) > most {
		names = append(names, fmt.Sprintf("and %d more", len(releases)-most))
	}
	return strings.Join(names, ", ")
}

// FreeWorkerFix says how to get a worker back from one of the releases that hold them.
func FreeWorkerFix(held []Release) string {
	return fmt.Sprintf("Repair them, or turn a release's wait off, which frees its worker within ten minutes: "+
		"`kubectl -n %s patch helmrelease %s --type merge -p '{\"spec\":{\"install\":{\"disableWait\":true},\"upgrade\":{\"disableWait\":true}}}'`.", held[0].Namespace, held[0].Name)
}
