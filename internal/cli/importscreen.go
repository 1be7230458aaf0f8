package cli

import (
	"cmp"
	"errors"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/view/present"
	"github.com/vmferry/vmferry/internal/view/text"
)

// staleAfter tells an old outcome from one that the command has just waited for.
const staleAfter = 10 * time.Second

func (a *app) printStatus(s api.ImportStatus) error {
	if a.json() {
		return a.printJSON(s)
	}
	rows := [][]string{{"Import:", s.ID}}
	if !s.EndedAt.IsZero() && time.Since(s.EndedAt) > staleAfter {
		rows = append(rows, []string{"As of:", api.FormatTime(s.EndedAt) + ", when it ended. Before you delete or start anything, see what came after with `vmferry report`."})
	}
	for _, row := range present.Rows(localTimes(s), time.Now(), true) {
		rows = append(rows, []string{row.Label + ":", row.Text})
	}
	if next := nextCommand(s); next != "" {
		rows = append(rows, []string{"Next:", next})
	}
	return a.printTable(rows)
}

// localTimes shows times in this machine's zone, beside UTC, unless they were given in another.
func localTimes(s api.ImportStatus) api.ImportStatus {
	local := func(t *time.Time) {
		if _, east := t.Zone(); east == 0 {
			*t = t.Local()
		}
	}
	if s.Approval != nil {
		s.Approval = new(*s.Approval)
		local(&s.Approval.GivenAt)
		local(&s.Approval.At)
		local(&s.Approval.Expires)
	}
	return s
}

// nextCommand is what an import needs a person to run, if anything.
func nextCommand(s api.ImportStatus) string {
	switch id := text.Shell(s.ID); {
	case s.Phase == api.PhaseAwaitingCutover && s.Approval == nil && s.Wave != "":
		return "vmferry status " + text.Shell(s.Wave)
	case s.Phase == api.PhaseAwaitingCutover && s.Approval == nil:
		return "vmferry approve " + id
	case s.Phase == api.PhaseNeedsAttention && s.Error != nil && s.Error.Code == api.CodeSourceGone:
		return "" // its message says what fits, which a rollback does not
	case s.Phase == api.PhaseNeedsAttention && s.Error != nil && s.Error.Code.Acceptable() && s.App != "":
		return "vmferry rollback " + text.Shell(s.Wave) + " --app " + text.Shell(s.App) + ", or vmferry accept " + id
	case s.Phase == api.PhaseNeedsAttention && s.Error != nil && s.Error.Code.Acceptable():
		return "vmferry rollback " + id + ", or vmferry accept " + id
	case unrecovered(s):
		return "vmferry recover " + id
	}
	return ""
}

// unrecovered is true of a terminated import that nothing has finished or undone.
func unrecovered(s api.ImportStatus) bool {
	return s.Error != nil && s.Error.Code == api.CodeTerminated && s.Active == ""
}

// refuse reports an error that came before any status, as a document if one was asked for.
func (a *app) refuse(s api.ImportStatus, err error) error {
	if !a.json() {
		return err
	}
	s.Phase, s.Error = cmp.Or(s.Phase, api.PhaseFailed), withCode(err)
	return errors.Join(err, a.printJSON(s))
}

// withCode gives a code to an error that has none.
func withCode(err error) *api.Error {
	coded, _ := errors.AsType[*api.Error](err)
	return cmp.Or(coded, &api.Error{Code: api.CodeStepFailed, Message: err.Error()})
}
