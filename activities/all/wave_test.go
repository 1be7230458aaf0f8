package all_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmware/govmomi/object"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/preflight"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

const strangersUUID = "50ffffff-0c4d-4e5f-8a6b-7c8d9e0f1a2b"

// ended closes the site's import, as one of wave "earlier".
func (s *site) ended(outcome api.Phase) *record.Record {
	return s.change(func(rec *record.Record) {
		rec.Holder, rec.Outcome, rec.Wave, rec.Shutdown = nil, outcome, "earlier-2027-03-06T22:00:00Z", &record.Shutdown{}
	})
}

func (s *site) addVMs(names ...string) {
	for _, name := range names {
		_, err := s.vcenter.Add(s.t.Context(), estate.VM{Name: name})
		require.NoError(s.t, err)
	}
}

func (s *site) survey(in activities.SurveyInput) activities.Surveyed {
	s.t.Helper()
	in.Source, in.Defaults.Namespace = "lab", "tenant-a"
	return must(s, activities.Survey, in)
}

// leftAlone has the code of each VM that is left alone, and "" for the others of the batch.
func leftAlone(found activities.Surveyed) map[string]api.Code {
	codes := map[string]api.Code{}
	for _, vm := range found.VMs {
		if codes[vm.VM.Source.Name] = ""; vm.LeftAlone {
			codes[vm.VM.Source.Name] = vm.Problem.Code
		}
	}
	return codes
}

// take runs the preflight of a wave's import. The site has no tenant, so one that the wave's terms let by is refused for that.
func (s *site) take(terms *activities.WaveTerms) api.Code {
	s.t.Helper()
	return refusal(s, activities.Preflight, activities.PreflightInput{
		Ref: activities.Ref{Record: s.ref.Record, Run: "next"}, Input: api.ImportInput{Source: "lab", VM: s.vmID, Namespace: "tenant-a"},
		VM: activities.Resolved{Source: api.Source{ID: s.vmID}, Record: s.ref.Record, Name: "db", Wave: terms},
	})
}

const letBy = api.CodeNamespaceNotAllowed

func TestAnotherVMBehindAnIDIsRefusedByTheSurveyAndByTheImport(t *testing.T) {
	s := newSite(t)
	vm := s.ended(api.PhaseFailed).VM
	for want, code := range map[api.ExpectedVM]api.Code{
		{Name: "db", UUID: vm.BIOSUUID}:       letBy,
		{Name: "mail"}:                        api.CodeVMMismatch,
		{Name: "db", UUID: strangersUUID}:     api.CodeVMMismatch,
		{Name: "mail", UUID: vm.InstanceUUID}: api.CodeVMRenamed,
	} {
		found := s.survey(activities.SurveyInput{Wave: api.Wave{VMs: []api.WaveVM{{VM: s.vmID, Expect: want}}}})
		assert.Equal(t, code == api.CodeVMMismatch, len(found.Problems) == 1, "the whole wave is refused: %v", want)
		assert.Equal(t, code == api.CodeVMRenamed, found.VMs[0].LeftAlone, want)
		assert.Equal(t, code, s.take(&activities.WaveTerms{Expect: want}), want)
	}

	wave := api.Wave{VMs: []api.WaveVM{{VM: s.vmID}}, ExpectVCenter: api.ExpectedVCenter{UUID: strangersUUID}}
	found := s.survey(activities.SurveyInput{Wave: wave})
	assert.Equal(t, []any{"vcenter", api.CodeVMMismatch}, []any{found.Problems[0].Path, found.Problems[0].Code})
	assert.Equal(t, vm.InstanceUUID, found.VMs[0].VM.Wave.Expect.UUID, "the wave pins what the file does not")
}

func TestAnImportedVMIsComparedAsItWasImported(t *testing.T) {
	s := newSite(t)
	s.ended(api.PhaseSucceeded)
	vm := s.change(func(rec *record.Record) { rec.Commit(); rec.Retirement = &record.Retirement{} }).VM
	_, err := s.vcenter.Task(t.Context(), func() (*object.Task, error) { return s.vcenter.Object(s.vmID).Rename(t.Context(), "db-retired") })
	require.NoError(t, err)
	problems := func(want api.ExpectedVM) []api.Problem {
		return s.survey(activities.SurveyInput{Wave: api.Wave{VMs: []api.WaveVM{{VM: s.vmID, Expect: want}}}}).Problems
	}
	assert.Empty(t, problems(api.ExpectedVM{Name: "db"}))
	assert.Len(t, problems(api.ExpectedVM{Name: vm.Name, UUID: strangersUUID}), 1)
}

func TestAHeldVMKeepsItsAppBackAndTakesNoPlaceInABatch(t *testing.T) {
	s := newSite(t)
	s.addVMs("web", "report", "next", "later")
	wave := api.Wave{Batch: 1, VMs: []api.WaveVM{{VM: "next"}, {VM: "later"}}, Apps: []api.App{
		{Name: "shop", Tiers: [][]api.WaveVM{{{VM: "db"}}, {{VM: "web"}}}},
		{Name: "reports", After: []string{"shop"}, Tiers: [][]api.WaveVM{{{VM: "report"}}}},
	}}
	held, free := map[string]api.Code{"db": api.CodeReleaseNeeded, "web": api.CodeReleaseNeeded, "next": ""}, map[string]api.Code{"db": "", "web": ""}

	s.ended(api.PhaseCanceled)
	assert.Equal(t, free, leftAlone(s.survey(activities.SurveyInput{Wave: wave})), "a person may start the wave again")
	assert.Equal(t, held, leftAlone(s.survey(activities.SurveyInput{Wave: wave, Scheduled: true})))
	assert.Equal(t, api.CodeReleaseNeeded, s.take(&activities.WaveTerms{Scheduled: true}))

	s.ended(api.PhaseRolledBack)
	assert.Equal(t, held, leftAlone(s.survey(activities.SurveyInput{Wave: wave})))
	assert.Equal(t, api.CodeReleaseNeeded, s.take(&activities.WaveTerms{}), "it may have been rolled back after the survey")
	assert.Equal(t, letBy, s.take(nil), "an import on its own is a person's own request")

	assert.Equal(t, api.CodeImportNotFound, refusal(s, activities.ReleaseHolds, api.ImportRef{ID: "earl"}))
	for _, ref := range []api.ImportRef{{ID: "earlier", Ticket: "CHG-8"}, {ID: s.record().ID}, {Source: "lab", VM: "db"}} {
		assert.Equal(t, s.vmID, must(s, activities.ReleaseHolds, ref).VMs[0].ID)
	}
	timeline := s.record().Timeline
	assert.Equal(t, "CHG-8", timeline[len(timeline)-1].Ticket, "a repeat notes nothing")
	assert.Equal(t, free, leftAlone(s.survey(activities.SurveyInput{Wave: wave, Scheduled: true})))
	assert.Equal(t, letBy, s.take(&activities.WaveTerms{Scheduled: true}))
}

func TestAReleaseCannotComeBeforeItsHold(t *testing.T) {
	s := newSite(t)
	assert.Equal(t, api.CodeRefused, refusal(s, activities.ReleaseHolds, api.ImportRef{ID: s.record().ID}))
	assert.NotNil(t, s.ended(api.PhaseRolledBack).Hold())
}

func TestAnImportedVMWhoseSourceRunsAgainIsLeftAloneWithItsApp(t *testing.T) {
	s := newSite(t)
	s.addVMs("web", "next")
	s.ended(api.PhaseSucceeded)
	s.change((*record.Record).Commit)
	found := s.survey(activities.SurveyInput{Wave: api.Wave{Batch: 1, VMs: []api.WaveVM{{VM: "next"}}, Apps: []api.App{{Name: "shop", Tiers: [][]api.WaveVM{{{VM: "db"}}, {{VM: "web"}}}}}}})
	assert.Equal(t, map[string]api.Code{"db": api.CodeSourceChanged, "web": api.CodeAppFailed, "next": ""}, leftAlone(found))
	assert.Zero(t, found.Imported)
}

func TestChecksThatWereSkippedLetNoLaterTierStart(t *testing.T) {
	s := newSite(t)
	s.addVMs("web")
	s.stopByHand()
	s.ended(api.PhaseFailed)
	wave := api.Wave{Defaults: api.WaveOptions{Checks: []api.Check{"tcp:5432"}}, Apps: []api.App{{Name: "shop", Tiers: [][]api.WaveVM{{{VM: "db"}}, {{VM: "web"}}}}}}
	assert.Equal(t, `the next tier of app "shop"`, s.survey(activities.SurveyInput{Wave: wave}).VMs[0].VM.Wave.AwaitedBy)
	rec := &record.Record{Input: api.ImportInput{Checks: wave.Defaults.Checks}}
	assert.Equal(t, api.CodeCheckCannotRun, preflight.RefuseSkippedChecks(rec, &activities.WaveTerms{AwaitedBy: "web"}).Code)

	s.ended(api.PhaseSucceeded)
	s.change(func(rec *record.Record) { rec.Commit(); rec.WasRunning = false })
	s.Apply("helmreleases/tenant-a/vm-instance-db", `{metadata: {labels: {apps.cozystack.io-vmferry.io/import: "0123456789"}}, spec: {values: {runStrategy: Halted}}}`)
	assert.Equal(t, map[string]api.Code{"db": api.CodeCheckCannotRun, "web": api.CodeAppFailed}, leftAlone(s.survey(activities.SurveyInput{Wave: wave})), "it was imported halted before")
	wave.Apps[0].Tiers[0][0].Checks = []api.Check{}
	assert.Equal(t, map[string]api.Code{"db": "", "web": ""}, leftAlone(s.survey(activities.SurveyInput{Wave: wave})))
}

// stopByHand is the owner's shutdown, as the import's last check has seen it.
func (s *site) stopByHand() {
	_, err := s.vcenter.Task(s.t.Context(), func() (*object.Task, error) { return s.vcenter.Object(s.vmID).PowerOff(s.t.Context()) })
	require.NoError(s.t, err)
	s.change(func(rec *record.Record) { rec.VM.Power = machine.PoweredOff })
}

func TestASourceThatWasStoppedByHandStillNeedsItsApprovalAndRunsNoHook(t *testing.T) {
	s := newSite(t)
	s.stopByHand()
	s.change(func(rec *record.Record) { rec.Input.Hooks.BeforeShutdown = []string{"drain"} })
	assert.Nil(t, must(s, activities.RunHooks, activities.HooksInput{Ref: s.ref, Point: api.HookBeforeShutdown}))
	assert.False(t, s.record().ShutdownHookRan)
	for _, approval := range []*api.Approval{nil, {Expires: time.Now().Add(-time.Second)}} {
		assert.False(t, must(s, activities.RequestShutdown, activities.ShutdownInput{Ref: s.ref, Approval: approval}))
	}
	s.shutDown()
}

func TestAnAppThatGoesBackStartsAMemberThatWasStoppedByHand(t *testing.T) {
	for _, begun := range []bool{true, false} {
		s := newSite(t)
		s.stopByHand()
		s.change(func(rec *record.Record) { rec.App = &record.Membership{Record: "app-shop", Name: "shop", Size: 2} })
		_, err := s.worker.Records().SwapApp(t.Context(), "app-shop", func(app *record.App) error {
			app.Begun = begun
			return nil
		})
		require.NoError(t, err)
		must(s, activities.TurnBack, activities.GoBackInput{Ref: s.ref})
		must(s, activities.RestoreSource, s.ref)
		assert.Equal(t, begun, s.sourceOn(), "its tier's turn had not come, and the app's cutover had begun: %v", begun)
	}
}
