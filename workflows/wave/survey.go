package wave

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/consent"
	"github.com/vmferry/vmferry/internal/rules/naming"
	"github.com/vmferry/vmferry/internal/wave/schedule"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
	"github.com/vmferry/vmferry/workflows/step"
)

var stepSurvey = step.New(activities.Survey, step.Watching, api.CodeStepFailed, "Find and check every VM", "")

// surveyed is a wave with the VMs that it is to work on.
type surveyed struct {
	activities.Surveyed
	doc api.Wave
	// all are the document's members, and members those of VMs.
	all, members []wavefile.Member
	loads        []schedule.VM
	settings     schedule.Settings
}

// surveyWave returns the problems of the document, or else what vCenter and the cluster say of it.
func surveyWave(ctx workflow.Context, runner step.Runner, input json.RawMessage) (s surveyed, problems []api.Problem, failure *api.Error) {
	//workflowcheck:ignore it only reads its argument and the rules of time zones: see docs/contributing/compatibility.md
	file, problems := wavefile.Read(input)
	s.doc = file.Wave
	if problems != nil {
		return s, problems, nil
	}
	_, scheduled := scheduledFor(ctx)
	s.Surveyed, failure = stepSurvey.Run(ctx, runner, activities.SurveyInput{Wave: s.doc, Scheduled: scheduled})
	if failure != nil {
		return s, nil, failure
	}
	//workflowcheck:ignore copying a map gives the same map in any order
	s.all = wavefile.Members(s.doc)
	for _, vm := range s.VMs {
		s.members, s.loads = append(s.members, s.all[vm.Member]), append(s.loads, vm.Load)
	}
	//workflowcheck:ignore it only reads the rules of time zones: see docs/contributing/compatibility.md
	s.settings = wavefile.Settings(s.doc, s.Limits, s.Samples)
	return s, s.Problems, nil
}

// CheckWave says what is wrong with a wave and when its VMs would move. It changes nothing.
func (w Workflows) CheckWave(ctx workflow.Context, input json.RawMessage) (api.WaveCheck, error) {
	s, problems, failure := surveyWave(ctx, step.Silent(w.Timing), input)
	if failure != nil {
		problems = append(problems, api.Problem{Path: "source", Code: failure.Code, Message: failure.Message})
	}
	for i, vm := range s.VMs {
		if vm.Problem != nil {
			problems = append(problems, api.Problem{Path: s.members[i].Path, Code: vm.Problem.Code, Message: s.members[i].Input.VM + ": " + vm.Problem.Message})
		}
	}
	forecasts, unfit := wavefile.Forecast(s.doc, s.members, s.loads, s.settings, workflow.Now(ctx))
	return api.WaveCheck{
		Problems: append(append([]api.Problem{}, problems...), unfit...), Imported: s.Imported, Forecasts: forecasts, DiskMiBPerSecond: s.settings.DiskRate / (1 << 20),
		VMs: s.checkedVMs(),
	}, nil
}

// checkedVMs names the VM behind each entry of the wave. It is nil if there was no survey.
func (s surveyed) checkedVMs() (vms []api.CheckedVM) {
	found := slices.Concat(s.VMs, s.Others)
	slices.SortFunc(found, func(a, b activities.SurveyedVM) int { return cmp.Compare(a.Member, b.Member) })
	for _, vm := range found {
		member := s.all[vm.Member]
		checked := api.CheckedVM{VM: member.Input.VM, App: member.App, Source: vm.VM.Source, Note: vm.Note, Rehearsed: vm.Rehearsed}
		if vm.Load.ID != "" && vm.VM.Wave != nil {
			checked.UUID = vm.VM.Wave.Expect.UUID
		}
		vms = append(vms, checked)
	}
	return vms
}

// survey refuses a wave that is wrong as a whole. A VM whose preflight would fail now is only
// warned of, since its turn may be weeks away.
func (v *wave) survey(ctx workflow.Context, input json.RawMessage) *api.Error {
	s, problems, failure := surveyWave(ctx, v.runner, input)
	// Its webhooks are told of a refusal too, since a scheduled wave has nobody watching.
	if problems == nil || s.VMs != nil {
		v.doc, v.attributes.Source = s.doc, s.doc.Source
	}
	failure = cmp.Or(failure, wavefile.Refusal(problems))
	if failure != nil {
		return failure
	}
	v.paused, v.calendar, v.earlier.unmoved = s.doc.Paused, s.settings.Calendar, s.Unmoved
	v.scheduler = schedule.New(wavefile.Groups(s.doc, s.members, s.loads), s.settings)
	v.status.Imports = make([]api.ImportStatus, len(s.members))
	for index, places := range wavefile.Split(s.members) {
		g := &group{index: index}
		for _, i := range places {
			m := &waveImport{Member: s.members[i], index: i, group: g, entry: &v.status.Imports[i]}
			g.imports, v.imports = append(g.imports, m), append(v.imports, m)
			v.enlist(ctx, m, s.VMs[i])
		}
		v.formApp(ctx, g)
		v.groups = append(v.groups, g)
	}
	v.news.pace(v)
	v.holdIfLate(ctx)
	return nil
}

func (v *wave) enlist(ctx workflow.Context, m *waveImport, vm activities.SurveyedVM) {
	*m.entry = api.ImportStatus{
		Phase: api.PhasePending, App: m.App, Source: vm.VM.Source, Target: api.Target{Namespace: m.Input.Namespace, Name: cmp.Or(m.Input.Name, vm.VM.Name)},
		Rehearsed: vm.Rehearsed,
	}
	switch {
	case vm.VM.Source.ID == "":
		m.entry.Source = api.Source{Name: m.Input.VM, VCenter: v.doc.Source}
		v.giveUp(ctx, m, api.PhaseFailed, vm.Problem)
	case vm.LeftAlone:
		m.entry.ID, m.group.leftAlone = api.ImportID(v.doc.Source, vm.VM.Source.ID), true
		v.giveUp(ctx, m, api.PhaseFailed, vm.Problem)
	case vm.Done != nil:
		*m.entry = m.entry.Following(*vm.Done)
		m.entry.ID, m.ended = vm.Done.ID, true
		v.scheduler.End(m.index, true)
	default:
		m.entry.ID, m.place.VM, m.needsApproval = api.ImportID(v.doc.Source, vm.VM.Source.ID), vm.VM, vm.Load.Running
		// A VM that could not be read has no disks, and only counts as running for its window's sake.
		m.place.VM.Wave = cmp.Or(vm.VM.Wave, &activities.WaveTerms{})
		m.place.VM.Wave.Running = vm.Load.Running && len(vm.Load.Disks) > 0
		if vm.Problem != nil {
			m.entry.Warnings = []string{"It would be refused now. " + vm.Problem.Error()}
			if vm.Problem.Code == api.CodeImportInProgress {
				m.otherImport = vm.Problem.Message
			}
		}
		// The document has been checked, and a time that has passed is no error.
		m.approval, _ = consent.FromInput(m.Input.Cutover, "the wave", workflow.Now(ctx))
	}
}

// formApp counts only the members that have yet to move. The record's name is new for each run of the wave.
func (v *wave) formApp(ctx workflow.Context, g *group) {
	info, size := workflow.GetInfo(ctx), 0
	after, afterEarlier := wavefile.After(v.doc, g.imports[0].App)
	g.afterEarlier = afterEarlier
	for _, m := range g.imports {
		if !m.ended {
			size++
		}
	}
	for _, m := range g.imports {
		if m.App != "" {
			//workflowcheck:ignore SHA-256 gives the same result whichever code the processor runs
			name := "app-" + naming.Hash(20, info.Namespace, info.WorkflowExecution.ID, info.FirstRunID, m.App)
			m.place.App = &activities.Membership{Record: name, Name: m.App, Wave: v.doc.Name, Tier: m.Tier, Size: size, Hooks: wavefile.AppOf(v.doc, m.App).Hooks}
			m.place.App.After, m.place.App.AfterEarlier = after, afterEarlier
		}
	}
}

// scheduledFor returns when the wave was due, if a schedule started it.
func scheduledFor(ctx workflow.Context) (due time.Time, scheduled bool) {
	return workflow.GetTypedSearchAttributes(ctx).GetTime(temporal.NewSearchAttributeKeyTime("TemporalScheduledStartTime"))
}

// lateStart is how long after its scheduled time a wave with no windows may still begin by itself.
const lateStart = 15 * time.Minute

// holdIfLate pauses a scheduled wave that no worker took up in time. Without windows nothing else would keep it out of the working day.
func (v *wave) holdIfLate(ctx workflow.Context) {
	due, scheduled := scheduledFor(ctx)
	if scheduled && len(v.doc.Windows) == 0 && workflow.Now(ctx).Sub(due) > lateStart {
		v.paused = true
		v.Notice(ctx, "The wave was due at %s and has no windows, so it starts paused.", api.FormatTime(due))
	}
}
