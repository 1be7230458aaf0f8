package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/internal/wave/schedule"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
)

// maxComebacks is how often a group is admitted to a cutover that does not begin, before a person must look.
const maxComebacks = 3

func ready(future workflow.Future) bool { return future != nil && future.IsReady() }

func (m *waveImport) hasEnded() bool { return !m.ended && m.child != nil && m.child.IsReady() }

func (v *wave) hasMail() bool {
	return v.reports.Len() > 0 || ready(v.alarm.timer) || ready(v.news.asked) || slices.ContainsFunc(v.errands, ready) || slices.ContainsFunc(v.imports, (*waveImport).hasEnded)
}

// collect takes in all that has happened to the imports.
func (v *wave) collect(ctx workflow.Context) {
	if ready(v.news.asked) {
		var found activities.News
		// If this failed, the next asking makes up for it.
		_ = v.news.asked.Get(ctx, &found)
		v.news.asked = nil
		v.takeNews(found)
	}
	var sequels []report
	for v.reports.Len() > 0 {
		var news report
		if !v.reports.ReceiveAsync(&news) {
			continue
		}
		if m := v.importOf(news.Status.ID); news.Sequel {
			sequels = append(sequels, news)
		} else if m != nil && m.child != nil && !m.ended {
			v.takeReport(ctx, m, news)
		}
	}
	for _, m := range v.imports {
		if m.hasEnded() {
			v.close(ctx, m, outcomeOf(ctx, m))
		}
	}
	for _, news := range sequels {
		v.takeSequel(ctx, news.Status)
	}
	v.errands = slices.DeleteFunc(v.errands, func(errand workflow.Future) bool {
		if !errand.IsReady() {
			return false
		}
		if failure := sequelFailure(ctx, errand); failure != nil {
			v.notice(ctx, "A rollback failed. %s", failure.Brief().Error())
		}
		return true
	})
}

func (v *wave) importOf(id string) *waveImport {
	if at := slices.IndexFunc(v.imports, func(m *waveImport) bool { return m.entry.ID == id }); at >= 0 {
		return v.imports[at]
	}
	return nil
}

// takeNews drops what a report has overtaken.
func (v *wave) takeNews(found activities.News) {
	if pace := found.Pace; pace != nil {
		v.scheduler.SetDiskLimits(pace.PerHost, pace.PerDatastore)
		v.scheduler.SetDiskRate(wavefile.DiskRate(v.doc, pace.DiskRate))
	}
	for _, news := range found.Entries {
		if m := v.importOf(news.Now.ID); m != nil && !m.ended && m.entry.Admitted && m.entry.Phase == news.Was {
			v.follow(m, news.Now)
		}
	}
}

func (v *wave) follow(m *waveImport, now api.ImportStatus) {
	switch *m.entry = m.entry.Following(now); now.Phase {
	case api.PhaseHandingOff, api.PhaseStarting, api.PhaseVerifying:
		v.scheduler.Copied(m.index)
	case api.PhaseNeedsAttention:
		v.scheduler.Park(m.index)
	}
}

func (v *wave) takeReport(ctx workflow.Context, m *waveImport, news report) {
	v.follow(m, news.Status)
	if news.Rested.Spent > m.standing.Spent {
		m.standing.Spent, m.approval, m.needsApproval, m.setback = news.Rested.Spent, nil, true, news.Setback
		v.notice(ctx, "The cutover of %s needs a new approval. See why with `vmferry status %s`.", m.entry.Source.Name, m.entry.ID)
	}
	// One that answers an earlier permit is followed by another.
	if news.Rested.Next != "" && news.Rested.Permit == m.standing.Permit.Number {
		v.rest(ctx, m, news)
	}
}

// rest takes back what an import was admitted to. If that was a cutover, the rest of its app must come back too.
func (v *wave) rest(ctx workflow.Context, m *waveImport, news report) {
	g := m.group
	if g.cutover != nil && !g.revoked && m.entry.Admitted {
		m.entry.Admitted = false
		// With nothing else to explain it, the time ran out, by the import's own measure if not by the wave's.
		if news.Rested.Next == schedule.Cutover && !g.cutover.Closes.IsZero() && m.approval != nil && !expired(ctx, m.approval) {
			g.until = latest(g.until, g.cutover.Closes)
			v.notice(ctx, "The cutover of %s no longer fits this window, and takes the next.", m.Label())
		}
		if g.comebacks++; g.comebacks >= maxComebacks {
			g.comebacks, m.approval, news.Running = 0, nil, true
			v.notice(ctx, "The cutover of %s did not begin in %d tries, and needs a new approval.", m.Label(), maxComebacks)
		}
		v.revoke(ctx, g)
	}
	m.entry.Admitted, m.needsApproval = false, m.needsApproval || news.Running
	v.scheduler.Rest(m.index, news.Rested.Next, news.Running)
	if !slices.ContainsFunc(g.imports, func(other *waveImport) bool { return other.entry.Admitted }) {
		g.cutover = nil
	}
}

// outcomeOf reads the status that a child left in its result or its error.
func outcomeOf(ctx workflow.Context, m *waveImport) (status api.ImportStatus) {
	err := m.child.Get(ctx, &status)
	failed, isFailed := errors.AsType[*temporal.ApplicationError](err)
	stopped, isStopped := errors.AsType[*temporal.CanceledError](err)
	switch id := text.Shell(m.entry.ID); {
	case err == nil || isFailed && failed.Details(&status) == nil || isStopped && stopped.Details(&status) == nil:
		return status
	case temporal.IsWorkflowExecutionAlreadyStartedError(err):
		return api.ImportStatus{Phase: api.PhaseFailed, Error: api.Errorf(api.CodeImportInProgress, "%s This wave left it alone.", cmp.Or(m.rival,
			fmt.Sprintf("Import %s, of another wave or on its own, is already working on this VM. See whose it is with `vmferry status %s`.", id, id)))}
	default:
		return api.ImportStatus{Phase: api.PhaseFailed, Error: api.Errorf(api.CodeTerminated,
			"The import was terminated, so nothing was undone and the source may be off. Run `vmferry recover %s`.", id)}
	}
}

func (v *wave) close(ctx workflow.Context, m *waveImport, outcome api.ImportStatus) {
	if m.verdict != nil && outcome.Phase == api.PhaseCanceled {
		outcome.Phase, outcome.Error = api.PhaseFailed, api.Errorf(m.verdict.Code, "%s Its copy was discarded, and the source is as it was.", m.verdict.Message)
	}
	*m.entry, m.ended = m.entry.Following(outcome), true
	v.scheduler.End(m.index, outcome.Phase == api.PhaseSucceeded)
	if outcome.AlreadyImported {
		// The others would wait for it for ever.
		v.abortApp(ctx, m.group, activities.Abort{VM: m.entry.Source.Name, Code: api.CodeImportInProgress})
	} else if outcome.Phase != api.PhaseSucceeded && outcome.Phase != api.PhaseRolledBack {
		v.abortApp(ctx, m.group, m.group.culprit())
	}
}

// takeSequel notes a rollback or a recovery of an import that had ended.
func (v *wave) takeSequel(ctx workflow.Context, status api.ImportStatus) {
	m := v.importOf(status.ID)
	if m == nil || !m.ended {
		return
	}
	if status.Phase == api.PhaseRestoring || status.Phase == api.PhaseRolledBack {
		v.scheduler.Fail(m.group.index)
	}
	m.entry.Admitted = true
	if *m.entry = m.entry.Following(status); status.Phase.Ended() {
		v.notice(ctx, "%s was taken up again, and ended %s.", m.entry.Source.Name, status.Phase)
	}
}

// budget counts the groups that have failed or need attention.
type budget struct {
	// forgiven is how many had at the last resume.
	forgiven, failures int
	spent              bool
}

func (m *waveImport) troubled() bool {
	return m.setback != nil && !m.ended || m.entry.Error != nil && m.entry.Error.Code != api.CodeCanceled && m.entry.Error.Code != api.CodeDependencyFailed
}

func (v *wave) chargeBudget(ctx workflow.Context) {
	b := &v.budget
	b.failures = 0
	for _, g := range v.groups {
		if slices.ContainsFunc(g.imports, (*waveImport).troubled) {
			b.failures++
		}
	}
	if b.forgiven = min(b.forgiven, b.failures); v.doc.FailureBudget == nil {
		return
	}
	v.status.FailuresLeft = new(*v.doc.FailureBudget + b.forgiven - b.failures)
	if *v.status.FailuresLeft < 0 && !b.spent && !v.finished() {
		b.spent = true
		v.notice(ctx, "The failure budget of %d is spent. Nothing more is admitted until resume.", *v.doc.FailureBudget)
		v.announce(ctx, api.EventBudgetSpent, "has spent its failure budget, and admits nothing more. Go on with: vmferry resume %s", text.Shell(v.status.ID))
		for _, g := range v.groups {
			v.revoke(ctx, g)
		}
	}
}
