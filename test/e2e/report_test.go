package e2e

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab/estate"
)

// reported is an import in a report, as a script reads it.
type reported struct {
	ID, Phase, Wave, App, Retirement string
	Source                           api.Source
	Superseded                       bool
	Approval                         struct{ By, Ticket string }
	ExpectedDowntime, Downtime       api.Duration
	Outages                          []struct{ From, To time.Time }
	Checks                           []struct{ Check, Result, Failure string }
	LeftBehind                       []string
	Timeline                         []struct{ What, By string }
}

func (r reported) events() (all []string) {
	for _, event := range r.Timeline {
		all = append(all, event.What)
	}
	return all
}

// reportAs runs the command with no Temporal to reach.
func (w *world) reportAs(t *testing.T, format string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), vmferry, append([]string{"report", "-o", format}, args...)...)
	cmd.Env = append(w.Env(), "TEMPORAL_ADDRESS=127.0.0.1:1")
	return string(must(cmd.Output())(t))
}

func (w *world) report(t *testing.T, args ...string) []reported {
	t.Helper()
	var document struct{ Imports []reported }
	require.NoError(t, json.Unmarshal([]byte(w.reportAs(t, "json", args...)), &document))
	return document.Imports
}

func (w *world) deleteHistories(t *testing.T, ids ...string) {
	t.Helper()
	for _, id := range ids {
		must(w.temporal.WorkflowService().DeleteWorkflowExecution(t.Context(), &workflowservice.DeleteWorkflowExecutionRequest{
			Namespace: "default", WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: id},
		}))(t)
	}
	for _, id := range ids {
		eventually(t, func() error {
			_, err := w.temporal.DescribeWorkflow(t.Context(), id, "")
			if _, gone := errors.AsType[*serviceerror.NotFound](err); !gone {
				return errors.New("Temporal still has " + id)
			}
			return nil
		})
	}
}

func TestAWavesReportOutlivesItsHistoriesAndALaterImport(t *testing.T) {
	const hostile = `=1+1<img src=x>`
	f := parallelWave(t)
	f.Cutover, f.Defaults.Checks = api.CutoverApproval, []api.Check{"agent", "tcp:5432"}
	seen := f.witness()
	db := f.app(api.App{Name: "crm"}, []estate.VM{{Name: hostile, Ports: []uint16{5432}}})[0][0]
	deaf := f.alone(one...)[0]
	f.start()
	f.exits(0, "approve", f.Name, "--by", "night shift", "--ticket", "CHG-7", "--yes")
	eventually(t, func() error {
		if deaf.record().count("check tcp:5432 failed") == 0 {
			return errors.New("the check has not failed yet")
		}
		return nil
	})
	deaf.ok("rollback", deaf.id, "--yes", "--by", "duty manager")
	f.until(func(s api.WaveStatus) bool { return s.Phase.Ended() })
	backOn := sourceStarted(deaf)
	f.deleteHistories(t, f.Name, db.id, deaf.id)
	deaf.ok(deaf.importArgs("--name", "second-try", "--engine", "direct", "--detach")...)
	deaf.ok("cancel", deaf.id)

	imports := map[string]reported{}
	for _, entry := range f.report(t, f.Name) {
		imports[entry.ID] = entry
		assert.Equal(t, []string{f.Name, "night shift", "CHG-7"}, []string{entry.Wave, entry.Approval.By, entry.Approval.Ticket})
		assert.Positive(t, entry.ExpectedDowntime.Value())
		require.Len(t, entry.Outages, 1)
		assert.InDelta(t, entry.Outages[0].To.Sub(entry.Outages[0].From), entry.Downtime.Value(), float64(time.Second))
	}
	require.Len(t, imports, 2)
	moved, back := imports[db.id], imports[deaf.id]
	assert.Equal(t, []string{"Succeeded", "crm", hostile}, []string{moved.Phase, moved.App, moved.Source.Name})
	assert.Equal(t, []string{
		"started", "shutdown requested", "source off", "disks copied", "committed", "target started", "target running",
	}, moved.events()[:7])
	assert.Equal(t, []string{"check tcp:5432 passed", "target verified", "source fenced", "ended Succeeded"}, moved.events()[len(moved.Timeline)-4:])
	assert.WithinRange(t, sourceStopped(db), moved.Outages[0].From, moved.Outages[0].To, "vCenter's own log")
	assert.WithinRange(t, seen.when(targetStarted)(db), moved.Outages[0].From, moved.Outages[0].To, "the cluster's own view")
	assert.Contains(t, moved.LeftBehind[0], "not retired")

	assert.Equal(t, "RolledBack", back.Phase)
	assert.True(t, back.Superseded)
	assert.Equal(t, []string{"passed", "failed"}, []string{back.Checks[0].Result, back.Checks[1].Result})
	assert.Contains(t, back.Timeline, struct{ What, By string }{"rollback requested", "duty manager"})
	assert.WithinRange(t, backOn, back.Outages[0].From, back.Outages[0].To)
	assert.Contains(t, back.LeftBehind[0], deaf.tenant+"/"+deaf.vm.Name)

	byVM := f.report(t, deaf.vm.Name)
	require.Len(t, byVM, 2)
	assert.Equal(t, []any{"Canceled", "", api.Duration("")}, []any{byVM[1].Phase, byVM[1].Wave, byVM[1].Downtime})

	rows := must(csv.NewReader(strings.NewReader(f.reportAs(t, "csv", f.Name))).ReadAll())(t)
	require.Len(t, rows, 3)
	assert.Contains(t, []string{rows[1][4], rows[2][4]}, "'"+hostile)
	html := f.reportAs(t, "html", f.Name)
	assert.Contains(t, html, "&lt;img src=x&gt;")
	assert.NotContains(t, html, "<img")
	assert.Contains(t, f.reportAs(t, "table", f.Name), "1 succeeded, 0 failed, 0 canceled, 1 rolled back")
	db.fails(api.CodeImportNotFound, "report", "no-such-wave")
}
