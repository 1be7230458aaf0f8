// Package recovery decides where an import stands whose workflow has ended without closing its record.
// The record, the workflow's history and the two copies each have a say, because any of them may be out of date.
package recovery

import (
	"time"

	"github.com/vmferry/vmferry/api"
)

// Past is how far a workflow got, by its history. It is zero for one that Temporal does not know.
type Past struct {
	Known bool
	// ShutdownAt is when it began a shutdown that it did not reverse.
	ShutdownAt time.Time
	// CommittedAt is when it was first seen past its commit.
	CommittedAt time.Time
	// MadeInstance is true if it made its VMInstance, and did not begin to delete that.
	MadeInstance bool
	// RollingBack is true if it began to halt a committed target.
	RollingBack bool
	// Closed is true if it closed its record, and ended by itself. Ended is then Canceled or Failed if Temporal has it so.
	Closed bool
	Ended  api.Phase
}

// Facts is all that is known.
type Facts struct {
	// Committed, GoingBack and Active are what the record says, or that of its app.
	Committed, GoingBack bool
	Active               api.Side
	Past                 Past

	// SourceLive is true of a source that runs. Both are false if vCenter does not answer.
	SourceLive, SourceGone bool
	// TargetExists is true if any VM has the import's disks, and TargetRuns if one of those runs.
	TargetExists, TargetRuns bool
	// GuestRan is true if one has ever been seen to.
	GuestRan bool
	// StartRequested and StartRevoked are vmferry's own marks on its VMInstance.
	StartRequested, StartRevoked bool
	// Stranger is true if a copy runs that vmferry may not halt.
	Stranger bool
}

// Verdict is what the record should say.
type Verdict struct {
	Committed, GoingBack bool
	// Outcome is set if the import had ended in good order, and only its record does not know.
	Outcome api.Phase
}

// Obstacle is why there is no verdict. It reads as the start of a sentence.
type Obstacle string

// The obstacles. After NeedsChoice says yes, naming the copy to keep gets past one.
const (
	SourceRuns    Obstacle = "The target cannot be kept while the source runs"
	NoTarget      Obstacle = "There is no target to keep"
	NoSource      Obstacle = "There is no source to go back to"
	StrangerRuns  Obstacle = "A copy runs that this import did not make"
	TargetInUse   Obstacle = "Going back to the source would halt a target that someone has started"
	TargetHasData Obstacle = "The import had not committed, but a guest has run on its disks, so they may hold newer data than the source"
	PastUnknown   Obstacle = "The record says that the import had not committed, but it may be out of date, and Temporal no longer knows how the workflow ended"
)

// NeedsChoice reports whether only a person can say which copy counts.
func (o Obstacle) NeedsChoice() bool {
	return o == TargetInUse || o == TargetHasData || o == PastUnknown
}

// Decide never leads to halting a guest, or to dropping its writes, unless someone has asked for that. keep is their choice, or empty.
func Decide(f Facts, keep api.Side) (Verdict, Obstacle) {
	v := Verdict{Committed: f.Committed || !f.Past.CommittedAt.IsZero() || f.StartRequested}
	v.GoingBack = f.GoingBack || f.Past.RollingBack || v.Committed && f.StartRevoked
	switch keep {
	case api.SideTarget:
		return Verdict{Committed: true}, f.againstTarget()
	case api.SideSource:
		return Verdict{Committed: v.Committed, GoingBack: true}, f.againstSource()
	}
	if v.Outcome = f.Past.outcome(); v.Outcome != "" && v.Committed == !f.Past.CommittedAt.IsZero() && (!v.Committed || v.GoingBack == f.Past.RollingBack) {
		return v, ""
	}
	v.Outcome = ""
	if v.Committed && !v.GoingBack {
		return v, "" // finishing starts only what has never been started, and looks first
	}
	return v, f.againstGoingBack(v)
}

func (p Past) outcome() api.Phase {
	switch {
	case !p.Closed:
		return ""
	case p.RollingBack:
		return api.PhaseRolledBack
	case p.Ended != "":
		return p.Ended
	case p.CommittedAt.IsZero():
		return api.PhaseFailed
	}
	return api.PhaseSucceeded
}

func (f Facts) againstTarget() Obstacle {
	switch {
	case f.SourceLive:
		return SourceRuns
	case !f.TargetExists:
		return NoTarget
	}
	return ""
}

func (f Facts) againstSource() Obstacle {
	switch {
	case f.SourceGone:
		return NoSource
	case f.Stranger:
		return StrangerRuns
	}
	return ""
}

func (f Facts) againstGoingBack(v Verdict) Obstacle {
	aboutToHalt := f.Committed && f.GoingBack && f.Active == api.SideTarget
	switch {
	case f.SourceGone && (f.TargetRuns || v.Committed && f.TargetExists):
		return NoSource
	case f.Stranger:
		return StrangerRuns
	case f.TargetRuns && !aboutToHalt:
		return TargetInUse
	case v.Committed || f.SourceLive || f.SourceGone || !f.TargetExists:
		return "" // someone has chosen already, or there is nothing to choose from
	case f.GuestRan:
		return TargetHasData
	case !f.Past.Known && !f.GoingBack:
		return PastUnknown
	}
	return ""
}
