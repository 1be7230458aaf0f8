package record

import (
	"cmp"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/api"
)

// migrate brings a record that was read in an older format up to FormatVersion. The next write stores it so.
func (r *Record) migrate() {
	if r.FormatVersion == 1 {
		r.fromFormat1()
	}
}

// fromFormat1 spells out what format 1 left to be inferred. Its imports had no staging namespace, and copied into the tenant's.
func (r *Record) fromFormat1() {
	r.FormatVersion = 2
	switch {
	case !r.CommittedAt.IsZero():
		r.Stage = Committed
	case r.Volumes != nil:
		r.Stage = Copied
	default:
		r.Stage = Copying
	}
	r.Transfer.Engine = cmp.Or(r.Transfer.Engine, api.EngineForklift)
	r.Transfer.InPlace = r.Transfer.Engine == api.EngineDirect
	r.ShutdownHookRan = slices.ContainsFunc(r.Timeline, func(e Event) bool { return strings.HasPrefix(e.What, string(api.HookBeforeShutdown)) })
	stagedIn(r.Volumes, r.Target.Namespace)
	for _, earlier := range r.Earlier {
		stagedIn(earlier.Volumes, earlier.Target.Namespace)
	}
}

func stagedIn(volumes []Volume, namespace string) {
	for i := range volumes {
		volumes[i].Namespace = namespace
	}
}
